# The installed package holds no path of the machine that made it: it looks for Kokkos, MPI and
# NCCL again in each project that uses it.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/qcomm")

install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(TARGETS qcomm EXPORT qcommTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(TARGETS qcomm_mpi EXPORT qcommTargets)
if(QCOMM_COMPILED)
  install(DIRECTORY "${PROJECT_SOURCE_DIR}/bindings/compiled/include/"
          DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(TARGETS qcomm_compiled EXPORT qcommTargets)
endif()
install(EXPORT qcommTargets NAMESPACE qcomm:: DESTINATION "${package_dir}")
# A parent's export() of its build tree needs this, as its install(EXPORT) needs the line above.
export(EXPORT qcommTargets NAMESPACE qcomm:: FILE "${PROJECT_BINARY_DIR}/qcommTargets.cmake")

write_basic_package_version_file("${PROJECT_BINARY_DIR}/qcommConfigVersion.cmake"
                                 COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES "${CMAKE_CURRENT_LIST_DIR}/qcommConfig.cmake"
              "${CMAKE_CURRENT_LIST_DIR}/qcommKokkos.cmake"
              "${CMAKE_CURRENT_LIST_DIR}/qcommNccl.cmake"
              "${PROJECT_BINARY_DIR}/qcommConfigVersion.cmake"
        DESTINATION "${package_dir}")
