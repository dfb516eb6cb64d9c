kerntune_test(layout_tests)
