from angioray.cli.main import main

main()
