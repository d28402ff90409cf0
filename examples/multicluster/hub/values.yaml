# -- The names of the member clusters. Taking one off the list removes its
# credentials, and its exports from every other member.
members: []
