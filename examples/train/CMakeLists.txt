find_package(ZLIB QUIET)
if(NOT ZLIB_FOUND OR NOT TARGET qcomm_dense)
  message(WARNING "The training example is left out: it needs zlib and OpenBLAS (Debian and "
                  "Ubuntu: zlib1g-dev and libopenblas-serial-dev).")
  return()
endif()

# The data set, the network and the training loop, which know nothing of qcomm or MPI.
add_library(qcomm_training STATIC dataset.cpp idx.cpp network.cpp training.cpp)
target_compile_features(qcomm_training PUBLIC cxx_std_20)
target_include_directories(qcomm_training PUBLIC .)
target_link_libraries(qcomm_training PUBLIC qcomm_dense PRIVATE qcomm_warnings ZLIB::ZLIB)

# At -O2, g++ leaves loops of unknown length scalar. qcomm's kernels, in methods.cpp, need no help.
target_compile_options(qcomm_training PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)

if(NOT QCOMM_BUILD_EXAMPLES)
  return()
endif()
qcomm_add_program(train SOURCES main.cpp methods.cpp options.cpp report.cpp
                  LIBRARIES qcomm::mpi qcomm_command_line qcomm_training)

file(READ options.txt options)
file(CONFIGURE OUTPUT options.txt.inc CONTENT "R\"(@options@)\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS options.txt)
target_include_directories(train PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

foreach(case IN ITEMS train_learns train_ignores_rank_count train_bad_options train_bad_files)
  add_example_test(${case} train)
endforeach()
