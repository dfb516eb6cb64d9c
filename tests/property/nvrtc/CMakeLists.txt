# Every test that needs the real NVRTC is in this program, since CTest can only skip a whole one.
kerntune_test(nvrtc_test kerntune_property_support)
set(skipped 77)
target_compile_definitions(nvrtc_test PRIVATE KERNTUNE_SKIPPED=${skipped})
set_tests_properties(nvrtc_test PROPERTIES SKIP_RETURN_CODE ${skipped})
