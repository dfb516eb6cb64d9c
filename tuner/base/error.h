// tuner/base holds small tools that know nothing of kernels: errors, clocks, intervals, hashes,
// random numbers and a thread pool. Every other folder may use them. A failure that the user should
// read is thrown as one of the exceptions here.
#pragma once

#include <stdexcept>

namespace kerntune {

// A failure at run time whose message names the cause for the user. Exit status 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Something the user supplied is wrong: a kernel, a schedule, a space or an option. Exit status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

// One kernel cannot be measured here, though others can: it needs too much memory, say.
class KernelError : public Error {
 public:
  using Error::Error;
};

}  // namespace kerntune
