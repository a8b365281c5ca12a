#pragma once

// Every public header includes this before anything else. Compilers go on after an #error, to
// thousands of lines of other errors, but they stop at a file that is missing.
#if __cplusplus <= 201703L
#include "qcomm needs C++20. Compile this file with -std=c++20 or later"
#endif
