qcomm_add_program(quickstart SOURCES quickstart.cpp LIBRARIES qcomm::mpi)
qcomm_add_program(kokkos_view SOURCES kokkos_view.cpp LIBRARIES qcomm::mpi)
qcomm_add_program(tomography SOURCES tomography/main.cpp LIBRARIES qcomm::mpi)
qcomm_add_program(heat SOURCES heat.cpp LIBRARIES qcomm::mpi)
qcomm_add_program(custom SOURCES custom/main.cpp LIBRARIES qcomm::mpi)
qcomm_add_program(stragglers SOURCES stragglers.cpp LIBRARIES qcomm::mpi)
qcomm_add_program(parallel_sgd SOURCES parallel_sgd/main.cpp LIBRARIES qcomm::mpi)
qcomm_add_program(compress_file
  SOURCES compress_file/main.cpp compress_file/options.cpp compress_file/raw_array.cpp
  LIBRARIES qcomm_command_line)

# add_example_test(CASE TARGET): runs one case of smoke_test.sh on the target's program.
function(add_example_test case target)
  if(QCOMM_BUILD_TESTS)
    qcomm_add_test(examples/${case} examples "${PROJECT_SOURCE_DIR}/examples/smoke_test.sh" ${case}
                   $<TARGET_FILE:${target}>)
    set_tests_properties(examples/${case} PROPERTIES PROCESSORS 2)
  endif()
endfunction()

add_example_test(quickstart quickstart)
add_example_test(kokkos_view kokkos_view)
add_example_test(heat heat)
add_example_test(custom custom)
add_example_test(stragglers stragglers)
add_example_test(parallel_sgd parallel_sgd)
add_example_test(tomography tomography)
add_example_test(compress_file_round_trip compress_file)
add_example_test(compress_file_bad_input compress_file)

find_path(QCOMM_FFTW_INCLUDE_DIR fftw3.h)
find_library(QCOMM_FFTW_LIBRARY fftw3f)
if(QCOMM_FFTW_INCLUDE_DIR AND QCOMM_FFTW_LIBRARY)
  qcomm_add_program(cosmology SOURCES cosmology/main.cpp LIBRARIES qcomm_command_line "${QCOMM_FFTW_LIBRARY}")
  target_include_directories(cosmology SYSTEM PRIVATE "${QCOMM_FFTW_INCLUDE_DIR}")
  add_example_test(cosmology cosmology)
else()
  message(STATUS "The example cosmology is left out: it needs FFTW (Debian and Ubuntu: libfftw3-dev).")
endif()

if(Kokkos_ENABLE_CUDA)
  qcomm_add_program(thrust_vector SOURCES thrust_vector.cpp LIBRARIES qcomm::mpi)
  add_example_test(thrust_vector thrust_vector)
endif()

add_subdirectory(common)
add_subdirectory(dlrm)
add_subdirectory(train)
