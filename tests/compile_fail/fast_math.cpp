// expect: compile the files that include qcomm with -fno-fast-math
// flags: -ffast-math
#include <qcomm/qcomm.hpp>
