# The one file that includes CLI11. It does not link Kokkos, which could hand it to nvcc.
find_package(CLI11 REQUIRED)
add_library(qcomm_command_line STATIC command_line.cpp)
target_compile_features(qcomm_command_line PUBLIC cxx_std_20)
target_include_directories(qcomm_command_line PUBLIC .)
target_link_libraries(qcomm_command_line PRIVATE qcomm_warnings CLI11::CLI11)

# What the examples that train a network share. Without OpenBLAS there is no such target.
find_path(OPENBLAS_INCLUDE_DIR openblas_config.h
          PATH_SUFFIXES openblas-serial openblas-pthread openblas-openmp openblas)
find_library(OPENBLAS_LIBRARY openblas)
if(NOT OPENBLAS_INCLUDE_DIR OR NOT OPENBLAS_LIBRARY)
  return()
endif()

add_library(qcomm_dense STATIC dense_layer.cpp)
target_compile_features(qcomm_dense PUBLIC cxx_std_20)
target_compile_options(qcomm_dense PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)
target_include_directories(qcomm_dense PUBLIC .)
target_include_directories(qcomm_dense SYSTEM PRIVATE "${OPENBLAS_INCLUDE_DIR}")
target_link_libraries(qcomm_dense PRIVATE qcomm_warnings "${OPENBLAS_LIBRARY}")
