include(CMakeFindDependencyMacro)
find_dependency(qcomm)
include("${CMAKE_CURRENT_LIST_DIR}/exporterTargets.cmake")
