# The consumers are configured with this build's compiler, Kokkos and MPI.
set(settings "${CMAKE_CURRENT_BINARY_DIR}/settings.cmake")
file(WRITE "${settings}" "")
foreach(name IN ITEMS CMAKE_CXX_COMPILER CMAKE_CXX_FLAGS CMAKE_TOOLCHAIN_FILE CMAKE_PREFIX_PATH
                      Kokkos_DIR Kokkos_ROOT MPI_CXX_COMPILER)
  if(${name})
    file(APPEND "${settings}" "set(${name} [==[${${name}}]==] CACHE STRING \"\")\n")
  endif()
endforeach()

set(with_mpi OFF)
if(TARGET qcomm::mpi)
  set(with_mpi ON)
endif()
set(environment "CMAKE_COMMAND=${CMAKE_COMMAND}" "CMAKE_GENERATOR=${CMAKE_GENERATOR}"
                "SETTINGS=${settings}" "WITH_MPI=${with_mpi}" "BUILD=${PROJECT_BINARY_DIR}")

set(routes find_package add_subdirectory fetch_content exported_fetch_content
           exported_add_subdirectory)
if(QCOMM_COMPILED AND QCOMM_INSTALL)
  list(APPEND routes compiled)
endif()
foreach(route IN LISTS routes)
  qcomm_add_test(packaging/${route} packaging "${CMAKE_CURRENT_SOURCE_DIR}/consume" ${route})
  set_tests_properties(packaging/${route} PROPERTIES ENVIRONMENT "${environment}")
endforeach()

qcomm_add_test(packaging/choose_kokkos packaging "${CMAKE_CURRENT_SOURCE_DIR}/choose_kokkos")
set_tests_properties(packaging/choose_kokkos PROPERTIES ENVIRONMENT "${environment}")
