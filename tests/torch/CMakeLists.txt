# A program of libtorch, as a user's project would build it. The lane `torch` runs it.
cmake_minimum_required(VERSION 3.22...3.31)
project(process_group LANGUAGES CXX)

set(QCOMM_COMPILED ON)
add_subdirectory(../.. qcomm EXCLUDE_FROM_ALL)

# PyTorch's own CMake package would ask for the protobuf and the BLAS of its build.
find_library(TORCH_CPU torch_cpu HINTS "${TORCH_ROOT}/lib" REQUIRED)
find_library(TORCH_C10 c10 HINTS "${TORCH_ROOT}/lib" REQUIRED)

add_executable(process_group process_group.cpp)
target_include_directories(process_group PRIVATE ..)
target_include_directories(process_group SYSTEM PRIVATE "${TORCH_ROOT}/include"
                           "${TORCH_ROOT}/include/torch/csrc/api/include")
target_compile_definitions(process_group PRIVATE USE_C10D_GLOO USE_DISTRIBUTED)
target_compile_options(process_group PRIVATE -Wall -Wextra -Wshadow -Wconversion -Werror)
target_link_libraries(process_group PRIVATE qcomm_kernels "${TORCH_CPU}" "${TORCH_C10}")

# A conda environment's libtorch needs the newer C++ runtime that lies beside it.
find_library(TORCH_RUNTIME libstdc++.so.6 PATHS "${TORCH_ROOT}/lib" NO_DEFAULT_PATH)
if(TORCH_RUNTIME)
  target_link_libraries(process_group PRIVATE "${TORCH_RUNTIME}")
endif()
