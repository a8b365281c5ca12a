# What the benchmarks share. It does not include qcomm, so a change to the library leaves it built.
add_library(bench_support STATIC support/arguments.cpp support/numbers.cpp support/report.cpp)
target_include_directories(bench_support PUBLIC . ../examples/common)
target_compile_features(bench_support PUBLIC cxx_std_20)
target_link_libraries(bench_support PRIVATE qcomm_warnings)

qcomm_add_program(bench_allreduce
  SOURCES allreduce/main.cpp allreduce/many_ranks.cpp allreduce/memory.cpp allreduce/stacks.cpp
          allreduce/sweep.cpp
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

qcomm_add_program(bench_codecs SOURCES codecs/main.cpp LIBRARIES bench_support)
qcomm_add_program(bench_gpu SOURCES gpu/calls.cpp gpu/codecs.cpp gpu/main.cpp gpu/passes.cpp
                  LIBRARIES bench_support)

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
if(QCOMM_ZFP_INCLUDE_DIR AND QCOMM_ZFP_LIBRARY)
  qcomm_add_program(bench_fields
    SOURCES fields/limits.cpp fields/main.cpp fields/qcomm_contenders.cpp
            fields/streams.cpp fields/sums.cpp fields/zfp_coder.cpp
    LIBRARIES bench_field_files bench_mpi qcomm::mpi "${QCOMM_ZFP_LIBRARY}")
  target_include_directories(bench_fields SYSTEM PRIVATE "${QCOMM_ZFP_INCLUDE_DIR}")
else()
  message(WARNING "The fields benchmark is left out: it needs zfp (Debian and Ubuntu: libzfp-dev).")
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

# Built only to time its compilation.
qcomm_add_program(bench_quickstart SOURCES ../examples/quickstart.cpp LIBRARIES qcomm::mpi)
set_target_properties(bench_quickstart PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
