from pilotd_client.cli.main import main

main()
