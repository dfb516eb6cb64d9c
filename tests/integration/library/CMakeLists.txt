kerntune_test(library_test kerntune_shared)
target_sources(library_test PRIVATE ../cli/sandbox.cpp)
add_dependencies(library_test kerntune)
