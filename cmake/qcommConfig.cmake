# find_package(qcomm [COMPONENTS mpi]) defines qcomm::qcomm and, where MPI is found, qcomm::mpi.

include(CMakeFindDependencyMacro)
find_dependency(Threads)

include("${CMAKE_CURRENT_LIST_DIR}/qcommKokkos.cmake")
qcomm_find_kokkos(qcomm_NOT_FOUND_MESSAGE)
if(qcomm_NOT_FOUND_MESSAGE)
  set(qcomm_FOUND FALSE)
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/qcommTargets.cmake")

if(NOT TARGET MPI::MPI_CXX)
  find_package(MPI QUIET COMPONENTS CXX)
  set(qcomm_mpi_FOUND ${MPI_CXX_FOUND})
else()
  set(qcomm_mpi_FOUND TRUE)
endif()
if(qcomm_mpi_FOUND AND NOT TARGET qcomm::mpi)
  add_library(qcomm::mpi INTERFACE IMPORTED)
  set_target_properties(qcomm::mpi PROPERTIES INTERFACE_LINK_LIBRARIES "qcomm::qcomm;MPI::MPI_CXX")
endif()

foreach(_qcomm_component IN LISTS qcomm_FIND_COMPONENTS)
  if(qcomm_FIND_REQUIRED_${_qcomm_component} AND NOT qcomm_${_qcomm_component}_FOUND)
    set(qcomm_FOUND FALSE)
    string(CONCAT qcomm_NOT_FOUND_MESSAGE "The component '${_qcomm_component}' is not available. "
                  "qcomm has the component 'mpi', where CMake finds MPI for C++.")
  endif()
endforeach()
unset(_qcomm_component)
