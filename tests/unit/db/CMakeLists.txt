kerntune_test(db_test kerntune_db)
