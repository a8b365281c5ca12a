# The kinds of CTest entry that tests/ is made of.

set(QCOMM_TEST_TIMEOUT 180 CACHE STRING "Seconds after which a test counts as hung")

# qcomm_add_test(NAME LABEL COMMAND...)
function(qcomm_add_test name label)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT ${QCOMM_TEST_TIMEOUT}
                                          SKIP_RETURN_CODE 77)
endfunction()

# qcomm_add_mpi_test(NAME RANKS TARGET ARGUMENT...)
function(qcomm_add_mpi_test name ranks target)
  if(NOT MPIEXEC_EXECUTABLE)
    message(FATAL_ERROR "The MPI tests need mpiexec. Install it (Debian and Ubuntu: openmpi-bin) "
                        "or name it with -DMPIEXEC_EXECUTABLE=PATH.")
  endif()
  qcomm_add_test(${name} mpi "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} ${ranks}
                 ${MPIEXEC_PREFLAGS} $<TARGET_FILE:${target}> ${MPIEXEC_POSTFLAGS} ${ARGN})
  # Open MPI 4 reads OMPI_*, later versions also PRTE_*, and MPICH needs none of them. Ranks are
  # not bound, or tests that run side by side would all take the first cores.
  set(environment
      OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1
      OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
      OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" PROCESSORS ${ranks})
endfunction()

# qcomm_add_compile_fail_test(SOURCE), whose second line may be `// flags: FLAG...`.
function(qcomm_add_compile_fail_test source)
  cmake_path(GET source STEM name)
  set(target compile_fail_${name})
  add_library(${target} OBJECT EXCLUDE_FROM_ALL "${source}")
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${target} PRIVATE qcomm::qcomm $<TARGET_NAME_IF_EXISTS:qcomm::mpi>)

  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source}")
  file(READ "${source}" text)
  if(text MATCHES "^[^\n]*\n// flags: ([^\n]+)")
    separate_arguments(flags UNIX_COMMAND "${CMAKE_MATCH_1}")
    target_compile_options(${target} PRIVATE ${flags})
  endif()

  qcomm_add_test(compile_fail/${name} compile_fail "${CMAKE_COMMAND}" "-DSOURCE=${source}"
                 "-DBUILD_DIR=${CMAKE_BINARY_DIR}" -DBUILD_TARGET=${target} -DCONFIG=$<CONFIG>
                 -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ExpectError.cmake")
  # Two builds must not run in one folder at once.
  set_tests_properties(compile_fail/${name} PROPERTIES RESOURCE_LOCK build_folder)
endfunction()
