kerntune_library(kerntune_property_support . kerntune_catch kerntune_device kerntune_test_support
                 kerntune_verifier kerntune_fake_cuda)
