# qcomm-run: a launcher, and the library that it preloads into an MPI program.
if(NOT TARGET qcomm::mpi OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  message(FATAL_ERROR "qcomm-run needs Linux and MPI. Name the compiler of the MPI that your programs "
                      "use with -DMPI_CXX_COMPILER=PATH.")
endif()
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
include(GNUInstallDirs)

add_library(qcomm_run_base INTERFACE)
target_link_libraries(qcomm_run_base INTERFACE qcomm_kernels qcomm_warnings)
target_compile_options(qcomm_run_base INTERFACE $<$<CONFIG:>:-O2>)

add_library(qcomm_run_library MODULE calls.cpp observer.cpp report.cpp session.cpp takeover.cpp
                                     trials.cpp values.cpp)
target_link_libraries(qcomm_run_library PRIVATE qcomm_run_base qcomm::mpi nlohmann_json::nlohmann_json
                                                ${CMAKE_DL_LIBS})
# Only MPI's names are exported, so that nothing else of the program's is replaced.
target_link_options(qcomm_run_library PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")

add_executable(qcomm-run launcher.cpp)
target_link_libraries(qcomm-run PRIVATE qcomm_run_base CLI11::CLI11)
add_dependencies(qcomm-run qcomm_run_library)

# The launcher looks for the library beside itself, and else where it is installed.
file(RELATIVE_PATH installed_folder "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
target_compile_definitions(qcomm-run PRIVATE QCOMM_RUN_INSTALLED_FOLDER="${installed_folder}")
set_target_properties(qcomm_run_library PROPERTIES OUTPUT_NAME qcomm-run)
set_target_properties(qcomm-run qcomm_run_library PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
                                                             CXX_SCAN_FOR_MODULES OFF)
# A program that the lane `programs` runs under it.
add_executable(qcomm_run_calls EXCLUDE_FROM_ALL ../../tests/run/calls.cpp)
target_compile_features(qcomm_run_calls PRIVATE cxx_std_20)
target_link_libraries(qcomm_run_calls PRIVATE MPI::MPI_CXX Threads::Threads qcomm_warnings)

if(QCOMM_INSTALL)
  install(TARGETS qcomm-run qcomm_run_library LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endif()
