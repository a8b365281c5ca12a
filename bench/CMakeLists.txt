find_package(nlohmann_json REQUIRED)

# What the benchmarks share. It does not include qcomm, so a change to the library leaves it built.
add_library(bench_support STATIC support/arguments.cpp support/numbers.cpp support/report.cpp)
target_include_directories(bench_support PUBLIC .)
target_compile_features(bench_support PUBLIC cxx_std_20)
target_link_libraries(bench_support PUBLIC qcomm_command_line
                                    PRIVATE qcomm_warnings nlohmann_json::nlohmann_json)

qcomm_add_program(bench_allreduce
  SOURCES allreduce/footprint.cpp allreduce/main.cpp allreduce/many_ranks.cpp allreduce/memory.cpp
          allreduce/reducers.cpp allreduce/stacks.cpp allreduce/sweep.cpp
  LIBRARIES bench_mpi qcomm::mpi)

# MPI_Allreduce as a baseline, and the timing of collectives.
add_library(bench_mpi STATIC allreduce/mpi_baseline.cpp allreduce/timing.cpp)
target_link_libraries(bench_mpi PUBLIC bench_support MPI::MPI_CXX PRIVATE qcomm_warnings)

find_path(QCOMM_GLOO_INCLUDE_DIR gloo/allreduce.h)
find_library(QCOMM_GLOO_LIBRARY gloo)
if(QCOMM_GLOO_INCLUDE_DIR AND QCOMM_GLOO_LIBRARY)
  target_sources(bench_allreduce PRIVATE allreduce/gloo_baseline.cpp)
  target_compile_definitions(bench_allreduce PRIVATE BENCH_HAS_GLOO)
  target_include_directories(bench_allreduce SYSTEM PRIVATE "${QCOMM_GLOO_INCLUDE_DIR}")
  target_link_libraries(bench_allreduce PRIVATE "${QCOMM_GLOO_LIBRARY}")
else()
  message(STATUS "qcomm: no Gloo found, so the allreduce benchmark leaves it out")
endif()

# bench/hosts compiles it for itself. This target is for the compiler's and clang-tidy's checks.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  qcomm_add_program(bench_delay SOURCES delay/main.cpp)
endif()

qcomm_add_program(bench_codecs SOURCES codecs/main.cpp LIBRARIES bench_support)
qcomm_add_program(bench_gpu SOURCES gpu/calls.cpp gpu/codecs.cpp gpu/main.cpp gpu/passes.cpp
                  LIBRARIES bench_support)

# The simulated device stands in for a GPU, and nvcc compiles the kernels whose instructions count.
if(Kokkos_ENABLE_CUDA)
  add_library(bench_device_kernels OBJECT EXCLUDE_FROM_ALL device/kernels.cpp)
  target_link_libraries(bench_device_kernels PRIVATE qcomm::qcomm qcomm_warnings)
  target_compile_options(bench_device_kernels PRIVATE --keep "--keep-dir=${CMAKE_CURRENT_BINARY_DIR}")
elseif(NOT Kokkos_ENABLE_HIP)
  qcomm_add_program(bench_device
    SOURCES device/calls.cpp device/launches.cpp device/main.cpp
            ../tests/device/nccl_double/communicators.cpp ../tests/device/nccl_double/operations.cpp
    LIBRARIES bench_support nlohmann_json::nlohmann_json)
  target_include_directories(bench_device BEFORE PRIVATE ../tests ../tests/device/nccl_double)
  target_compile_definitions(bench_device PRIVATE QCOMM_BASELINE_ONLY)
endif()

add_library(bench_field_files STATIC fields/field.cpp ../examples/compress_file/raw_array.cpp)
target_include_directories(bench_field_files PUBLIC ../examples)
target_link_libraries(bench_field_files PUBLIC bench_support qcomm::qcomm PRIVATE qcomm_warnings)

qcomm_add_program(bench_planner SOURCES planner/main.cpp
                  LIBRARIES bench_field_files bench_mpi qcomm::mpi)

qcomm_add_program(bench_study SOURCES study/main.cpp study/rows.cpp LIBRARIES bench_mpi qcomm::mpi)
target_compile_definitions(bench_study PRIVATE
                           BENCH_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")

find_path(QCOMM_ZFP_INCLUDE_DIR zfp.h)
find_library(QCOMM_ZFP_LIBRARY zfp)
find_package(zstd QUIET CONFIG)
if(QCOMM_ZFP_INCLUDE_DIR AND QCOMM_ZFP_LIBRARY AND TARGET zstd::libzstd_shared)
  qcomm_add_program(bench_fields
    SOURCES fields/limits.cpp fields/lossless.cpp fields/main.cpp fields/qcomm_contenders.cpp
            fields/streams.cpp fields/sums.cpp fields/zfp_coder.cpp
    LIBRARIES bench_field_files bench_mpi qcomm::mpi "${QCOMM_ZFP_LIBRARY}" zstd::libzstd_shared)
  target_include_directories(bench_fields SYSTEM PRIVATE "${QCOMM_ZFP_INCLUDE_DIR}")
else()
  message(WARNING "The fields benchmark is left out: it needs zfp and zstd (Debian and Ubuntu: "
                  "libzfp-dev and libzstd-dev).")
endif()

if(NOT QCOMM_BUILD_EXAMPLES)
  add_subdirectory(../examples/common common)
  add_subdirectory(../examples/dlrm model)
  add_subdirectory(../examples/train training)
endif()
if(TARGET qcomm_dlrm)
  qcomm_add_program(bench_dlrm
    SOURCES dlrm/main.cpp dlrm/plain_exchange.cpp dlrm/quality.cpp dlrm/speed.cpp
    LIBRARIES bench_mpi qcomm_dlrm)
  set_source_files_properties(dlrm/plain_exchange.cpp
                              PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
endif()

if(TARGET qcomm_dense)
  qcomm_add_program(bench_stacks
    SOURCES stacks/collectives.cpp stacks/custom.cpp stacks/errors.cpp stacks/links.cpp
            stacks/main.cpp stacks/products.cpp
    LIBRARIES bench_mpi qcomm::mpi qcomm_dense)
  target_include_directories(bench_stacks PRIVATE ../examples)
  target_include_directories(bench_stacks SYSTEM PRIVATE "${OPENBLAS_INCLUDE_DIR}")
else()
  message(WARNING "The stacks benchmark is left out: it needs OpenBLAS (Debian and Ubuntu: "
                  "libopenblas-serial-dev).")
endif()

if(TARGET qcomm_training AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  qcomm_add_program(bench_tail
    SOURCES tail/errors.cpp tail/exchanges.cpp tail/latency.cpp tail/main.cpp tail/throughput.cpp
            tail/training.cpp
    LIBRARIES bench_mpi qcomm::mpi qcomm_training)
endif()

if(TARGET qcomm_training)
  qcomm_add_program(bench_stragglers
    SOURCES stragglers/gossip.cpp stragglers/main.cpp stragglers/runs.cpp stragglers/task.cpp
            stragglers/training.cpp
    LIBRARIES bench_support qcomm::mpi qcomm_training)
  target_include_directories(bench_stragglers PRIVATE ../examples)
endif()

# These are compiled only to time that, and never linked.
function(add_compile_case name source)
  add_library(bench_compile_${name} OBJECT EXCLUDE_FROM_ALL ${source})
  target_link_libraries(bench_compile_${name} PRIVATE qcomm::mpi)
  if(name MATCHES _compiled$)
    target_compile_definitions(bench_compile_${name} PRIVATE QCOMM_COMPILED)
    target_include_directories(bench_compile_${name} PRIVATE ../bindings/compiled/include)
  endif()
  if(name MATCHES "_compiled$|quickstart")  # So that clang-tidy checks each file once.
    set_target_properties(bench_compile_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
endfunction()
add_compile_case(floor compile/floor.cpp)
foreach(form IN ITEMS "" _compiled)
  add_compile_case(quickstart${form} ../examples/quickstart.cpp)
  add_compile_case(any_allreduce${form} compile/any_allreduce.cpp)
endforeach()
