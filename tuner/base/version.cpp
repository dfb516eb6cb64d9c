#include "tuner/base/version.h"

namespace kerntune {

std::string_view version() { return KERNTUNE_VERSION; }

}  // namespace kerntune
