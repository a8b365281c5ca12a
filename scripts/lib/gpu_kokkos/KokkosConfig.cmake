# Makes a CUDA or HIP Kokkos of Debian's package, which is configured for OpenMP but has every
# backend's headers. It has no library: what is compiled against it cannot be linked.
#
#   KOKKOS_HEADERS         the package's include/kokkos
#   QCOMM_REQUIRE_BACKEND  CUDA, for sm_90, or HIP, for gfx90a

set(Kokkos_ENABLE_${QCOMM_REQUIRE_BACKEND} ON)

# Writes the five headers that Kokkos's own build generates for a backend.
function(write_kokkos_configuration folder backend definitions)
  file(READ "${KOKKOS_HEADERS}/KokkosCore_config.h" text)
  string(REPLACE "#define KOKKOS_ENABLE_OPENMP\n" "" text "${text}")
  foreach(definition IN LISTS definitions ITEMS ENABLE_SERIAL ENABLE_${backend})
    string(APPEND text "#define KOKKOS_${definition}\n")
  endforeach()
  file(CONFIGURE OUTPUT "${folder}/KokkosCore_config.h" CONTENT "${text}" @ONLY)

  file(READ "${KOKKOS_HEADERS}/desul/atomics/Config.hpp" text)
  file(CONFIGURE OUTPUT "${folder}/desul/atomics/Config.hpp" @ONLY
       CONTENT "${text}\n#define DESUL_ATOMICS_ENABLE_${backend}\n")

  string(REPLACE CUDA Cuda setup ${backend})
  set(Fwd "#include <fwd/Kokkos_Fwd_SERIAL.hpp>\n#include <fwd/Kokkos_Fwd_${backend}.hpp>")
  set(Declare
      "#include <decl/Kokkos_Declare_SERIAL.hpp>\n#include <decl/Kokkos_Declare_${backend}.hpp>")
  set(Setup "#include <setup/Kokkos_Setup_${setup}.hpp>")
  foreach(part IN ITEMS Fwd Declare Setup)
    file(CONFIGURE OUTPUT "${folder}/KokkosCore_Config_${part}Backend.hpp"
         CONTENT "#pragma once\n${${part}}\n")
  endforeach()
endfunction()

set(kokkos_configuration "${CMAKE_BINARY_DIR}/kokkos_configuration")
add_library(Kokkos::kokkos INTERFACE IMPORTED)
target_include_directories(Kokkos::kokkos INTERFACE "${kokkos_configuration}" "${KOKKOS_HEADERS}")

if(Kokkos_ENABLE_CUDA)
  write_kokkos_configuration("${kokkos_configuration}" CUDA "ARCH_HOPPER;ARCH_HOPPER90")
  target_compile_options(Kokkos::kokkos INTERFACE --extended-lambda -arch=sm_90)
  list(APPEND CMAKE_CXX_COMPILER_LAUNCHER "${CMAKE_CURRENT_LIST_DIR}/through_nvcc")
else()
  write_kokkos_configuration("${kokkos_configuration}" HIP
                             "ARCH_AMD_GFX90A;ARCH_AMD_GPU \"gfx90a\"")
  target_compile_options(Kokkos::kokkos INTERFACE -xhip --offload-arch=gfx90a)
endif()
