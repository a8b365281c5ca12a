# Compiled, never run: the lanes `cuda` and `hip` build it, and inspect its kernels.
if(TARGET qcomm::mpi AND TARGET qcomm::nccl)
  add_library(every_stack OBJECT EXCLUDE_FROM_ALL every_stack.cpp)
  target_link_libraries(every_stack PRIVATE qcomm::mpi qcomm::nccl qcomm_warnings doc_context)
  target_compile_options(every_stack PRIVATE ${QCOMM_EVERY_STACK_FLAGS})
endif()

# The Python package's calls on device memory.
add_library(python_calls OBJECT EXCLUDE_FROM_ALL ../../bindings/torch/calls.cpp)
target_link_libraries(python_calls PRIVATE qcomm::qcomm qcomm_warnings)
target_include_directories(python_calls PRIVATE ../../bindings/compiled/include)
target_compile_definitions(python_calls PRIVATE QCOMM_COMPILED)
