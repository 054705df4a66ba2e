"""Who may call the RPCs of offers, by the groups in test_who_may."""

OFFER_RPCS = {}
OPEN_OFFER_RPCS = ()
