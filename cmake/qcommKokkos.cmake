# Finds Kokkos, for qcomm's source tree and for its installed package.
#
# Two Debian packages have sound headers and libraries but CMake files that cannot be used:
#  - libtrilinos-kokkos-dev (3.4) names an include folder that does not exist, and forces
#    CMAKE_CXX_EXTENSIONS off in the user's cache;
#  - libkokkos-dev (5.2) stops CMake over an archive that it does not ship.
# Neither can be undone once loaded, so the package is inspected first, and for these two qcomm
# describes the headers and the library itself.

cmake_policy(PUSH)
cmake_policy(VERSION 3.22...3.31)

# The config file and version that find_package(Kokkos) would pick, without loading the file: a
# search for a version that no Kokkos has lists the candidates in order.
function(_qcomm_locate_kokkos config_var version_var)
  set(qcomm_probe_ROOT ${Kokkos_DIR} ${Kokkos_ROOT} ${KOKKOS_ROOT} $ENV{Kokkos_ROOT}
                       $ENV{KOKKOS_ROOT})
  find_package(qcomm_probe 9999 EXACT QUIET CONFIG NAMES Kokkos HINTS ENV Kokkos_DIR)
  unset(qcomm_probe_DIR CACHE)
  set(config "")
  set(version "")
  if(qcomm_probe_CONSIDERED_CONFIGS)
    list(GET qcomm_probe_CONSIDERED_CONFIGS 0 config)
    list(GET qcomm_probe_CONSIDERED_VERSIONS 0 version)
    file(REAL_PATH "${config}" config)
  endif()
  set(${config_var} "${config}" PARENT_SCOPE)
  set(${version_var} "${version}" PARENT_SCOPE)
endfunction()

# The headers and core library of a faulty package, or nothing for any other package. Debian keeps
# the config file in PREFIX/lib/TRIPLET/cmake/Kokkos.
function(_qcomm_inspect_kokkos config headers_var library_var)
  cmake_path(GET config PARENT_PATH config_dir)
  get_filename_component(lib_dir "${config_dir}/../.." ABSOLUTE)
  get_filename_component(prefix "${lib_dir}/../.." ABSOLUTE)
  set(headers "")
  set(library "")
  if(EXISTS "${lib_dir}/libtrilinos_kokkoscore.so")
    set(headers "${prefix}/include/trilinos")
    set(library "${lib_dir}/libtrilinos_kokkoscore.so")
  elseif(NOT EXISTS "${lib_dir}/libkokkosalgorithms.a")
    file(GLOB target_files "${config_dir}/KokkosTargets-*.cmake")
    foreach(target_file IN LISTS target_files)
      file(STRINGS "${target_file}" mentions REGEX "libkokkosalgorithms\\.a")
      if(mentions)
        set(headers "${prefix}/include/kokkos")
        set(library "${lib_dir}/libkokkoscore.so")
      endif()
    endforeach()
  endif()
  if(NOT EXISTS "${headers}/KokkosCore_config.h" OR NOT EXISTS "${library}")
    set(headers "")
  endif()
  set(${headers_var} "${headers}" PARENT_SCOPE)
  set(${library_var} "${library}" PARENT_SCOPE)
endfunction()

function(_qcomm_import_kokkos_files headers library)
  set(libraries "${library}" ${CMAKE_DL_LIBS})
  file(STRINGS "${headers}/KokkosCore_config.h" openmp REGEX "^#define KOKKOS_ENABLE_OPENMP *$")
  if(openmp)
    find_package(OpenMP REQUIRED COMPONENTS CXX)
    list(APPEND libraries OpenMP::OpenMP_CXX)
  endif()
  add_library(qcomm::kokkos INTERFACE IMPORTED)
  set_target_properties(qcomm::kokkos PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${headers}"
                                                 INTERFACE_LINK_LIBRARIES "${libraries}")
endfunction()

# Whether Kokkos::kokkos is the target of Debian's Trilinos, which the user has loaded already.
function(_qcomm_has_trilinos_target result_var)
  set(${result_var} FALSE PARENT_SCOPE)
  if(TARGET Kokkos::kokkos AND TARGET trilinos_kokkoscore)
    get_target_property(imported trilinos_kokkoscore IMPORTED)
    set(${result_var} ${imported} PARENT_SCOPE)
  endif()
endfunction()

# Defines qcomm::kokkos, and sets `error_var` to what went wrong or to nothing. A macro, because
# Kokkos's own config file sets variables that belong in the caller's scope.
macro(qcomm_find_kokkos error_var)
  _qcomm_import_faulty_kokkos()
  if(NOT TARGET qcomm::kokkos AND NOT TARGET Kokkos::kokkos)
    find_package(Kokkos QUIET CONFIG)
  endif()
  _qcomm_import_kokkos_target(${error_var})
endmacro()

function(_qcomm_import_faulty_kokkos)
  _qcomm_has_trilinos_target(from_trilinos)
  if(TARGET qcomm::kokkos OR (TARGET Kokkos::kokkos AND NOT from_trilinos))
    return()
  endif()
  _qcomm_locate_kokkos(config version)
  if(config)
    _qcomm_inspect_kokkos("${config}" headers library)
    if(headers)
      _qcomm_import_kokkos_files("${headers}" "${library}")
      if(NOT qcomm_FIND_QUIETLY)
        message(STATUS "qcomm: Kokkos ${version} from ${headers}")
      endif()
    endif()
  endif()
endfunction()

function(_qcomm_import_kokkos_target error_var)
  set(error "")
  if(TARGET qcomm::kokkos)
    # Made from a faulty package's files, or by an earlier search.
  elseif(NOT TARGET Kokkos::kokkos)
    string(CONCAT error "qcomm needs Kokkos 3.4 or later, and none was found. Install it (Debian and "
                  "Ubuntu: libtrilinos-kokkos-dev or libkokkos-dev) or name your own build with "
                  "-DKokkos_ROOT=PREFIX.")
  elseif(Kokkos_VERSION AND Kokkos_VERSION VERSION_LESS 3.4)
    string(CONCAT error "qcomm needs Kokkos 3.4 or later, but found ${Kokkos_VERSION} in "
                  "${Kokkos_DIR}. Name a newer build with -DKokkos_ROOT=PREFIX.")
  else()
    add_library(qcomm::kokkos INTERFACE IMPORTED)
    set_target_properties(qcomm::kokkos PROPERTIES INTERFACE_LINK_LIBRARIES Kokkos::kokkos)
  endif()
  set(${error_var} "${error}" PARENT_SCOPE)
endfunction()

cmake_policy(POP)
