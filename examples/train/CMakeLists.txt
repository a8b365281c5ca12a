find_package(ZLIB QUIET)
find_path(OPENBLAS_INCLUDE_DIR openblas_config.h
          PATH_SUFFIXES openblas-serial openblas-pthread openblas-openmp openblas)
find_library(OPENBLAS_LIBRARY openblas)
if(NOT ZLIB_FOUND OR NOT OPENBLAS_INCLUDE_DIR OR NOT OPENBLAS_LIBRARY)
  message(WARNING "The training example is left out: it needs zlib and OpenBLAS (Debian and "
                  "Ubuntu: zlib1g-dev and libopenblas-serial-dev).")
  return()
endif()

# The data set, the network and the training loop, which know nothing of qcomm or MPI.
add_library(qcomm_training STATIC dataset.cpp dense_layer.cpp idx.cpp network.cpp training.cpp)
target_compile_features(qcomm_training PUBLIC cxx_std_20)
target_include_directories(qcomm_training PUBLIC .)
target_include_directories(qcomm_training SYSTEM PRIVATE "${OPENBLAS_INCLUDE_DIR}")
target_link_libraries(qcomm_training PRIVATE qcomm_warnings ZLIB::ZLIB "${OPENBLAS_LIBRARY}")

qcomm_add_program(train SOURCES main.cpp methods.cpp options.cpp report.cpp
                  LIBRARIES qcomm::mpi qcomm_training)

# At -O2, g++ leaves loops of unknown length scalar. qcomm's kernels, in methods.cpp, need no help.
target_compile_options(qcomm_training PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)

file(READ options.txt options)
file(CONFIGURE OUTPUT options.txt.inc CONTENT "R\"(@options@)\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS options.txt)
target_include_directories(train PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

foreach(case IN ITEMS train_learns train_ignores_rank_count train_bad_options train_bad_files)
  add_example_test(${case} train)
endforeach()
