kerntune_library(kerntune_test_support . kerntune_base)
