# Finds NCCL, or RCCL where Kokkos has HIP, for qcomm's source tree and for its installed package.
# NCCL_ROOT or RCCL_ROOT, in CMake or in the environment, names an installation.

# qcomm_find_nccl(ERROR_VAR [GLOBAL]) defines qcomm::nccl, or sets ERROR_VAR to why it cannot.
function(qcomm_find_nccl error_var)
  set(${error_var} "" PARENT_SCOPE)
  if(TARGET qcomm::nccl)
    return()
  elseif(Kokkos_ENABLE_CUDA)
    set(name NCCL)
    set(header nccl.h)
    set(toolkits ${CUDAToolkit_INCLUDE_DIRS} ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
    list(TRANSFORM toolkits REPLACE "/include$" "")
  elseif(Kokkos_ENABLE_HIP)
    set(name RCCL)
    set(header rccl/rccl.h)
    set(toolkits ENV ROCM_PATH /opt/rocm)
  else()
    set(${error_var} "qcomm::nccl needs a Kokkos that was built with CUDA or HIP." PARENT_SCOPE)
    return()
  endif()

  string(TOLOWER ${name} library)
  set(places HINTS ${${name}_ROOT} ENV ${name}_ROOT PATHS ${toolkits})
  find_path(QCOMM_NCCL_INCLUDE_DIR ${header} ${places} PATH_SUFFIXES include)
  find_library(QCOMM_NCCL_LIBRARY ${library} ${places} PATH_SUFFIXES lib lib64)
  mark_as_advanced(QCOMM_NCCL_INCLUDE_DIR QCOMM_NCCL_LIBRARY)
  if(NOT QCOMM_NCCL_INCLUDE_DIR OR NOT QCOMM_NCCL_LIBRARY)
    string(CONCAT error "No ${name} was found, so there is no target qcomm::nccl. Name yours with "
                  "-D${name}_ROOT=PREFIX.")
    set(${error_var} "${error}" PARENT_SCOPE)
    return()
  endif()

  add_library(qcomm::nccl INTERFACE IMPORTED ${ARGN})
  set_target_properties(qcomm::nccl PROPERTIES
                        INTERFACE_INCLUDE_DIRECTORIES "${QCOMM_NCCL_INCLUDE_DIR}"
                        INTERFACE_LINK_LIBRARIES "qcomm::qcomm;${QCOMM_NCCL_LIBRARY}")
endfunction()
