# How qcomm builds its own tests, examples and benchmarks. None of this reaches a user's targets.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  # Unoptimized kernels are too slow to test or to time.
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

add_library(qcomm_warnings INTERFACE)
target_compile_options(qcomm_warnings INTERFACE -Wall -Wextra -Wshadow -Wconversion)
if(NOT Kokkos_ENABLE_CUDA)
  # The host code that nvcc generates is itself not pedantic C++.
  target_compile_options(qcomm_warnings INTERFACE -Wpedantic)
endif()
if(QCOMM_WERROR)
  target_compile_options(qcomm_warnings INTERFACE -Werror)
endif()

if(TARGET qcomm_compiled)
  target_compile_options(qcomm_compiled PRIVATE
                         $<TARGET_PROPERTY:qcomm_warnings,INTERFACE_COMPILE_OPTIONS>)
endif()

# qcomm as the programs use it: with the compiled library if that was asked for.
add_library(qcomm_for_programs INTERFACE)
target_link_libraries(qcomm_for_programs INTERFACE qcomm::qcomm
                                                   $<$<BOOL:${QCOMM_COMPILED}>:qcomm_kernels>)

# qcomm_add_program(NAME SOURCES file... [LIBRARIES target...])
# An executable that links qcomm and is compiled with the strict warnings.
function(qcomm_add_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  if(NOT arg_SOURCES OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: qcomm_add_program(NAME SOURCES file... [LIBRARIES target...])")
  endif()
  if("qcomm::mpi" IN_LIST arg_LIBRARIES AND NOT TARGET qcomm::mpi)
    message(FATAL_ERROR "${name} needs MPI, and none was found. Install one (Debian and Ubuntu: "
                        "libopenmpi-dev) or name its compiler with -DMPI_CXX_COMPILER=PATH.")
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE qcomm_for_programs qcomm_warnings ${arg_LIBRARIES})
endfunction()
