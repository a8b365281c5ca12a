# find_package(qcomm [COMPONENTS mpi nccl compiled]) defines qcomm::qcomm, qcomm::mpi and qcomm::nccl
# where those libraries are found, and qcomm::compiled if it was installed.

include(CMakeFindDependencyMacro)
find_dependency(Threads)

include("${CMAKE_CURRENT_LIST_DIR}/qcommKokkos.cmake")
qcomm_find_kokkos(qcomm_NOT_FOUND_MESSAGE)
if(qcomm_NOT_FOUND_MESSAGE)
  set(qcomm_FOUND FALSE)
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/qcommTargets.cmake")

set(qcomm_compiled_FOUND FALSE)
if(TARGET qcomm::compiled)
  set(qcomm_compiled_FOUND TRUE)
endif()

if(NOT TARGET MPI::MPI_CXX)
  find_package(MPI QUIET COMPONENTS CXX)
  set(qcomm_mpi_FOUND ${MPI_CXX_FOUND})
else()
  set(qcomm_mpi_FOUND TRUE)
endif()
if(qcomm_mpi_FOUND AND NOT TARGET qcomm::mpi)
  add_library(qcomm::mpi INTERFACE IMPORTED)
  set_target_properties(qcomm::mpi PROPERTIES INTERFACE_LINK_LIBRARIES qcomm::qcomm_mpi)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/qcommNccl.cmake")
qcomm_find_nccl(_qcomm_nccl_error)
if(_qcomm_nccl_error)
  set(qcomm_nccl_FOUND FALSE)
else()
  set(qcomm_nccl_FOUND TRUE)
endif()

foreach(_qcomm_component IN LISTS qcomm_FIND_COMPONENTS)
  if(qcomm_FIND_REQUIRED_${_qcomm_component} AND NOT qcomm_${_qcomm_component}_FOUND)
    set(qcomm_FOUND FALSE)
    string(CONCAT qcomm_NOT_FOUND_MESSAGE "The component '${_qcomm_component}' is not available. "
                  "qcomm has the component 'mpi', where CMake finds MPI for C++, 'compiled', if "
                  "it was installed with -DQCOMM_COMPILED=ON, and 'nccl'. "
                  "${_qcomm_nccl_error}")
  endif()
endforeach()
unset(_qcomm_component)
unset(_qcomm_nccl_error)
