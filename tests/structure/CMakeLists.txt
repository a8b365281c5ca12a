qcomm_add_test(structure/layers structure "${CMAKE_CURRENT_SOURCE_DIR}/check_layers"
               "${PROJECT_SOURCE_DIR}/include/qcomm")
qcomm_add_test(structure/check_layers_test structure
               "${CMAKE_CURRENT_SOURCE_DIR}/check_layers_test")

# Each header compiles alone. That takes too long for the test suite; scripts/lint builds this.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/include"
     "${PROJECT_SOURCE_DIR}/include/*.hpp")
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
