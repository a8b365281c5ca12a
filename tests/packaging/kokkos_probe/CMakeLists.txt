# Prints where qcomm::kokkos takes its headers from.
cmake_minimum_required(VERSION 3.22)
project(kokkos_probe LANGUAGES NONE)

if(OWN_TARGET)
  add_library(Kokkos::kokkos INTERFACE IMPORTED)
  set_target_properties(Kokkos::kokkos PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${OWN_TARGET}")
endif()

include(../../../cmake/qcommKokkos.cmake)
qcomm_find_kokkos(error)
if(error)
  message(STATUS "refused: ${error}")
  return()
endif()

get_target_property(headers qcomm::kokkos INTERFACE_INCLUDE_DIRECTORIES)
get_target_property(libraries qcomm::kokkos INTERFACE_LINK_LIBRARIES)
if(libraries STREQUAL "Kokkos::kokkos")
  get_target_property(headers Kokkos::kokkos INTERFACE_INCLUDE_DIRECTORIES)
endif()
message(STATUS "headers: ${headers}")
