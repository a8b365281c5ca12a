# qcomm::compiled: the engine and the built-in compressors, compiled once for this Kokkos.
add_library(qcomm_compiled STATIC bounded.cpp codecs.cpp engine.cpp)
add_library(qcomm::compiled ALIAS qcomm_compiled)
set_target_properties(qcomm_compiled PROPERTIES EXPORT_NAME compiled POSITION_INDEPENDENT_CODE ON
                                                CXX_SCAN_FOR_MODULES OFF)
target_link_libraries(qcomm_compiled PUBLIC qcomm::qcomm)
target_include_directories(qcomm_compiled PUBLIC
                           "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_compile_definitions(qcomm_compiled PUBLIC QCOMM_COMPILED)
# With no build type CMake does not optimize, and such kernels are slower than not compressing.
target_compile_options(qcomm_compiled PRIVATE $<$<CONFIG:>:-O2>)

# What the other bindings and the programs link. The lanes spare its compilation by naming that of the tests.
set(QCOMM_KERNELS "" CACHE FILEPATH "The libqcomm_compiled.a of another build, to link in place of this one's")
mark_as_advanced(QCOMM_KERNELS)
add_library(qcomm_kernels INTERFACE)
if(QCOMM_KERNELS)
  set_target_properties(qcomm_compiled PROPERTIES EXCLUDE_FROM_ALL ON)
  target_link_libraries(qcomm_kernels INTERFACE "${QCOMM_KERNELS}" qcomm::qcomm)
  target_include_directories(qcomm_kernels INTERFACE include)
  target_compile_definitions(qcomm_kernels INTERFACE QCOMM_COMPILED)
else()
  target_link_libraries(qcomm_kernels INTERFACE qcomm::compiled)
endif()
