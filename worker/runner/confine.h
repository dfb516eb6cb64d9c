#pragma once

namespace kerntune::runner {

// Confines this process, and then becomes a command. Landlock limits its files, seccomp its system
// calls, and resource limits its memory and tasks. None of them can be undone. The words end in a
// null, and are any of these followed by `--` and the command:
//   read=PATH     It may read and run what is there.
//   device=PATH   It may also write to the files that are there.
//   folder=PATH   Its working folder, where it may also make and remove files.
//   memory=BYTES  For each of its processes.
//   tasks=COUNT   Of threads and processes together.
//   forks=1       It may start other processes.
//   driver=1      It may map shared memory, as a GPU's driver does.
// A failure is explained on standard error, and ends the process.
[[noreturn]] void run_confined(char** words);

}  // namespace kerntune::runner
