qcomm_add_test(structure/layers structure "${CMAKE_CURRENT_SOURCE_DIR}/check_layers"
               "${PROJECT_SOURCE_DIR}/include/qcomm")
qcomm_add_test(structure/check_layers_test structure
               "${CMAKE_CURRENT_SOURCE_DIR}/check_layers_test")
qcomm_add_test(structure/ci_test structure "${CMAKE_CURRENT_SOURCE_DIR}/ci_test")
if(NOT Kokkos_ENABLE_CUDA AND NOT Kokkos_ENABLE_HIP)
  qcomm_add_test(structure/old_standard structure "${CMAKE_CURRENT_SOURCE_DIR}/check_old_standard"
                 "${CMAKE_CXX_COMPILER}" "${PROJECT_SOURCE_DIR}/include")
endif()

if(NOT Kokkos_ENABLE_CUDA AND NOT Kokkos_ENABLE_HIP)
  qcomm_add_test(structure/gpu_aware structure "${CMAKE_CURRENT_SOURCE_DIR}/gpu_aware_test"
                 "${CMAKE_CXX_COMPILER}" "${PROJECT_SOURCE_DIR}/include")
endif()

# Each header compiles alone. That takes too long for the test suite; scripts/lint builds this.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/include"
     "${PROJECT_SOURCE_DIR}/include/*.hpp")
list(FILTER headers EXCLUDE REGEX "/process_group")  # The lane `torch` compiles it.
if(NOT TARGET qcomm::mpi)
  list(FILTER headers EXCLUDE REGEX "/mpi|/udp.hpp")
endif()
if(NOT TARGET qcomm::nccl)
  list(FILTER headers EXCLUDE REGEX "/nccl")
endif()
set(sources "")
foreach(header IN LISTS headers)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/alone/${header}.cpp")
  file(CONFIGURE OUTPUT "${source}" CONTENT "#include <${header}>\n")
  list(APPEND sources "${source}")
endforeach()
if(sources)
  add_library(headers_alone OBJECT EXCLUDE_FROM_ALL ${sources})
  target_compile_options(headers_alone PRIVATE -O0)
  # Most include Kokkos, which takes longer to parse than they do.
  target_precompile_headers(headers_alone PRIVATE <Kokkos_Core.hpp>)
  target_link_libraries(headers_alone PRIVATE qcomm::qcomm qcomm_warnings
                                              $<TARGET_NAME_IF_EXISTS:qcomm::mpi>)
endif()
