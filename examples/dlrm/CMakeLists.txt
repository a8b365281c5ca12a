if(NOT TARGET qcomm_dense)
  message(WARNING "The DLRM example and its benchmark are left out: they need OpenBLAS (Debian and "
                  "Ubuntu: libopenblas-serial-dev).")
  return()
endif()

# All but the command line. The benchmark links it too.
set(numerics clicks.cpp network.cpp trainer.cpp)
add_library(qcomm_dlrm STATIC ${numerics} criteo.cpp exchange.cpp ../compress_file/raw_array.cpp)
target_include_directories(qcomm_dlrm PUBLIC ..)
target_link_libraries(qcomm_dlrm PUBLIC qcomm_dense qcomm::mpi qcomm_for_programs PRIVATE qcomm_warnings)
# At -O2, g++ leaves loops of unknown length scalar.
set_source_files_properties(${numerics} PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)

if(QCOMM_BUILD_EXAMPLES)
  qcomm_add_program(dlrm SOURCES main.cpp LIBRARIES qcomm_command_line qcomm_dlrm)
  foreach(case IN ITEMS dlrm_learns dlrm_ignores_rank_count dlrm_reads_logs dlrm_reads_arrays)
    add_example_test(${case} dlrm)
  endforeach()
endif()
