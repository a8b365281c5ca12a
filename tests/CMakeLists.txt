# A test is added by adding its file:
#
#   FOLDER/NAME_test.cpp    Catch2 cases in one of unit_folders, below       label: unit
#   mpi/NAME_test.cpp       Catch2 cases, run with 1, 2, 3 and 5 ranks       label: mpi
#   programs/NAME.cpp       a program that passes by returning 0             label: unit
#   programs/mpi_NAME.cpp   the same, run with 2 ranks                       label: mpi
#   compile_fail/NAME.cpp   must not compile: see cmake/ExpectError.cmake    label: compile_fail
#   support/NAME.cpp        code that the Catch2 cases share
#
# The other labels are packaging and structure.

set(unit_folders core kernels compressors adaptors reducers transports streams collectives polling
                 planning testing)
set(rank_counts 1 2 3 5)

set(QCOMM_TEST_OPTIMIZATION -O0 CACHE STRING "For test code, which takes longer to optimize than to run")
set(QCOMM_MPI_TESTS * CACHE STRING "Which files of mpi/ to build, as a pattern")
set(QCOMM_TEST_LIBRARIES "" CACHE PATH "The tests folder of another build, whose support libraries to use")

include("${PROJECT_SOURCE_DIR}/cmake/Tests.cmake")

find_package(Catch2 QUIET CONFIG)
if(NOT Catch2_FOUND OR Catch2_VERSION VERSION_LESS 2.13)
  message(FATAL_ERROR "The tests need Catch2 2.13 or 3.x. Install it (Debian and Ubuntu: "
                      "libcatch2-dev, or else catch2) or name it with -DCatch2_ROOT=PREFIX.")
endif()
if(NOT TARGET qcomm::mpi)
  message(WARNING "No MPI was found, so the MPI tests are left out.")
endif()

# What qcomm::compiled holds, for the simulated device too.
add_library(qcomm_test_kernels STATIC support/kernels/simulated.cpp support/kernels/simulated_bounded.cpp)
target_include_directories(qcomm_test_kernels PUBLIC .)
target_link_libraries(qcomm_test_kernels PUBLIC qcomm::compiled PRIVATE qcomm_warnings)
# A linker keeps the first copy of an inline function, so the optimized ones go before the tests'.
target_link_options(qcomm_test_kernels INTERFACE $<TARGET_OBJECTS:qcomm_compiled>)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(qcomm_test_support STATIC support/main/session.cpp ${support_sources})
target_compile_definitions(qcomm_test_support PUBLIC QCOMM_CATCH_MAJOR=${Catch2_VERSION_MAJOR})
target_link_libraries(qcomm_test_support PUBLIC qcomm_test_kernels Catch2::Catch2
                                         PRIVATE qcomm_warnings)
# The kernels keep the build's own optimization, and the references need some.
target_compile_options(qcomm_test_support PUBLIC ${QCOMM_TEST_OPTIMIZATION})
set_source_files_properties(support/conformance.cpp support/inputs.cpp support/theory.cpp
                            reducers/plan_test.cpp
                            PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)

# The conformance tests run on Kokkos's GPU. Without one they run on a simulated device, which has
# tests of its own, and on a double of NCCL.
target_sources(qcomm_test_support PRIVATE device/chosen.cpp device/device_allreduce.cpp
                                          device/targets.cpp)
if(NOT Kokkos_ENABLE_CUDA AND NOT Kokkos_ENABLE_HIP)
  list(APPEND unit_folders device)
  target_sources(qcomm_test_support PRIVATE device/nccl_double/communicators.cpp
                                            device/nccl_double/operations.cpp)
  target_include_directories(qcomm_test_support BEFORE PUBLIC device/nccl_double)
  target_compile_definitions(qcomm_test_support PUBLIC QCOMM_TEST_NCCL)
elseif(TARGET qcomm::nccl)
  target_link_libraries(qcomm_test_support PUBLIC qcomm::nccl)
  target_compile_definitions(qcomm_test_support PUBLIC QCOMM_TEST_NCCL)
endif()

add_library(qcomm_test_main OBJECT support/main/unit.cpp)
target_link_libraries(qcomm_test_main PUBLIC qcomm_test_support PRIVATE qcomm_warnings)

# Catch2 knows a file by its bare name, and folders share names, so each has its own executable.
foreach(folder IN LISTS unit_folders)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(sources)
    qcomm_add_program(test_${folder} SOURCES ${sources} LIBRARIES qcomm_test_main)
  endif()
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    qcomm_add_test(${folder}/${name} unit test_${folder} --filenames-as-tags "[#${name}]"
                   --warn NoAssertions)
  endforeach()
endforeach()

if(TARGET qcomm::mpi)
  add_library(qcomm_test_mpi_main OBJECT support/main/mpi.cpp)
  target_link_libraries(qcomm_test_mpi_main PUBLIC qcomm::mpi PRIVATE qcomm_warnings)
  if(QCOMM_TEST_LIBRARIES)
    foreach(kind IN ITEMS COMPILE_DEFINITIONS INCLUDE_DIRECTORIES)
      set_property(TARGET qcomm_test_mpi_main PROPERTY ${kind}
                   $<TARGET_PROPERTY:qcomm_test_support,INTERFACE_${kind}>)
      set_property(TARGET qcomm_test_mpi_main PROPERTY INTERFACE_${kind}
                   $<TARGET_PROPERTY:qcomm_test_support,INTERFACE_${kind}>)
    endforeach()
    target_link_libraries(qcomm_test_mpi_main PUBLIC "${QCOMM_TEST_LIBRARIES}/libqcomm_test_support.a"
                          "${QCOMM_TEST_LIBRARIES}/libqcomm_test_kernels.a" "${QCOMM_KERNELS}"
                          qcomm::qcomm Catch2::Catch2)
  else()
    target_link_libraries(qcomm_test_mpi_main PUBLIC qcomm_test_support)
  endif()
endif()
file(GLOB sources CONFIGURE_DEPENDS mpi/${QCOMM_MPI_TESTS}_test.cpp)
if(sources AND TARGET qcomm::mpi)
  qcomm_add_program(test_mpi SOURCES ${sources} LIBRARIES qcomm_test_mpi_main)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    foreach(ranks IN LISTS rank_counts)
      qcomm_add_mpi_test(mpi/${name}/${ranks} ${ranks} test_mpi --filenames-as-tags "[#${name}]")
    endforeach()
  endforeach()
endif()

file(GLOB sources CONFIGURE_DEPENDS programs/*.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  if(NOT name MATCHES "^mpi_")
    qcomm_add_program(program_${name} SOURCES "${source}")
    qcomm_add_test(programs/${name} unit program_${name})
  elseif(TARGET qcomm::mpi)
    qcomm_add_program(program_${name} SOURCES "${source}" LIBRARIES qcomm::mpi)
    qcomm_add_mpi_test(programs/${name} 2 program_${name})
  else()
    continue()
  endif()
  target_include_directories(program_${name} PRIVATE .)
endforeach()
foreach(program IN ITEMS program_cuda_buffers program_default_space program_golden_checksums
                        program_no_allocation)
  target_link_libraries(${program} PRIVATE qcomm_test_kernels)
  target_compile_options(${program} PRIVATE ${QCOMM_TEST_OPTIMIZATION})
endforeach()

foreach(program IN ITEMS program_random_calls program_random_faults program_embedding_faults)
  target_link_libraries(${program} PRIVATE qcomm_test_support)
endforeach()

# For lanes: a few files of cases, without the stacks that the other tests share.
function(add_small_suite name)
  qcomm_add_program(${name} LIBRARIES Catch2::Catch2 SOURCES ${ARGN} support/inputs.cpp
                    support/main/session.cpp support/main/unit.cpp)
  set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(${name} PRIVATE qcomm_test_kernels)
  target_compile_options(${name} PRIVATE ${QCOMM_TEST_OPTIMIZATION})
  target_compile_definitions(${name} PRIVATE QCOMM_CATCH_MAJOR=${Catch2_VERSION_MAJOR})
endfunction()
add_small_suite(test_threads collectives/requests_test.cpp collectives/serving_test.cpp
                reducers/hierarchical_test.cpp transports/thread_test.cpp)
add_small_suite(test_packets polling/deadline_faults_test.cpp polling/semi_async_test.cpp)

file(GLOB sources CONFIGURE_DEPENDS compile_fail/*.cpp)
foreach(source IN LISTS sources)
  qcomm_add_compile_fail_test("${source}")
endforeach()

add_subdirectory(docs)
add_subdirectory(fuzz)
add_subdirectory(packaging)
add_subdirectory(structure)
