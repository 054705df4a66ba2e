"""Who may call the RPCs of offers, by the groups in test_who_may."""

OFFER_RPCS = {
    "admins": "MakeOffer RemoveOffers IssueTicket",  # the last two also take a level on the offer itself
    "writers": "Consume IntegrateOffer RemoveSaas",
    "readers": "ListOffers InTransit",
    "users": "FindOffers",
    "nobody here": "Carry",  # it needs a relation that is the caller's
}
OPEN_OFFER_RPCS = "CrossingEnrolment.Watch", "CrossingEnrolment.Plead", "CrossingEnrolment.Beckon"
