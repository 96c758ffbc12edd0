from pilotd.main import main

main()
