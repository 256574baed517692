from hsiforge_cli import main

main()
