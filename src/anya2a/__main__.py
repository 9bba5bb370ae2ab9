from anya2a._cli.main import main

main()
