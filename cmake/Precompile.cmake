# Parses Kokkos, qcomm, Catch2 and the list of shared kernels once for all the tests.

target_precompile_headers(qcomm_test_support PRIVATE
                          "${PROJECT_SOURCE_DIR}/tests/support/kernels/shared.hpp"
                          <qcomm/qcomm.hpp> "${PROJECT_SOURCE_DIR}/tests/support/catch.hpp")
# This file asks Catch2 2 for its implementation, which it must do before Catch2 is included.
set_source_files_properties("${PROJECT_SOURCE_DIR}/tests/support/main/session.cpp"
                            TARGET_DIRECTORY qcomm_test_support PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

get_directory_property(targets DIRECTORY "${PROJECT_SOURCE_DIR}/tests" BUILDSYSTEM_TARGETS)
foreach(target IN LISTS targets)
  get_target_property(libraries ${target} LINK_LIBRARIES)
  if(qcomm_test_main IN_LIST libraries OR qcomm_test_mpi_main IN_LIST libraries)
    target_precompile_headers(${target} REUSE_FROM qcomm_test_support)
  endif()
endforeach()
