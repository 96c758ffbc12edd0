# Stands in for the user's hidden profile. A login shell has reset PATH, and some agents use one.
PATH="$PILOT_SEARCH_PATH:$PATH"
