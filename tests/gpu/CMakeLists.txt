# Compiled, never run: the lanes `cuda` and `hip` build it, and inspect its kernels.
if(TARGET qcomm::mpi AND TARGET qcomm::nccl)
  add_library(every_stack OBJECT EXCLUDE_FROM_ALL every_stack.cpp)
  target_link_libraries(every_stack PRIVATE qcomm::mpi qcomm::nccl qcomm_warnings doc_context)
  target_compile_options(every_stack PRIVATE ${QCOMM_EVERY_STACK_FLAGS})
endif()
