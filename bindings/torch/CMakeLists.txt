# The module of the Python package. It reaches PyTorch through the interpreter, so it links no
# libtorch, and one build serves every version of that.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 2.10 REQUIRED CONFIG)

pybind11_add_module(qcomm_python NO_EXTRAS calls.cpp module.cpp)
target_link_libraries(qcomm_python PRIVATE qcomm_kernels qcomm_warnings)
set_target_properties(qcomm_python PROPERTIES OUTPUT_NAME _native INSTALL_RPATH_USE_LINK_PATH ON
                                              CXX_VISIBILITY_PRESET default)
if(SKBUILD)
  install(TARGETS qcomm_python LIBRARY DESTINATION qcomm)
endif()
