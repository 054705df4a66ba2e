"""What users and consumers see of offers."""

from typing import cast

from covey_core.crossing import Listing, State
from covey_core.documents.base import since_text
from covey_core.documents.offers import FoundOffer, OfferConnection, OfferDetails, OfferUser
from covey_core.documents.status import StatusInfo
from covey_core.lookups import charm_of, in_order, live_offers, offered_endpoints
from covey_core.permissions import level_of, offer_subject
from covey_core.records import Application, Bag, Model, Offer, Permit, Relation, User, bag_id
from covey_core.records.offers import Admission, Inbound
from covey_core.reports.status import application_workload, charm_label, endpoint_reports
from covey_core.state import Records


def path_of(records: Records) -> str:
    model = records.only(Model)
    return f"{model.owner}/{model.name}"


def listing_of(records: Records, offer: Offer) -> Listing:
    """The application's state, but not its message, which no related charm could read."""
    state = cast(State, application_workload(records, offer.application).state)
    return Listing(path_of(records), offered_endpoints(records, offer), state)


def list_offers(records: Records, directory: Records, asker: User, store: str) -> dict[str, OfferDetails]:
    return {
        offer.id: OfferDetails(
            offer.application,
            store,
            charm_label(records, records.need(Application, offer.application)),
            f"{path_of(records)}.{offer.id}",
            endpoint_reports(offered_endpoints(records, offer)),
            [_connection(records, one) for one in in_order(records.find(Inbound, "offer", offer.id))],
            _users(records, directory, asker, offer),
        )
        for offer in live_offers(records)
    }


def find_offers(records: Records, directory: Records, asker: User) -> dict[str, FoundOffer]:
    """By URL, those that the user may see."""
    model = records.only(Model).id
    return {
        f"{path_of(records)}.{offer.id}": FoundOffer(
            level,
            endpoint_reports(offered_endpoints(records, offer)),
            model,
            charm_of(records, offer.application).meta.summary,
            _users(records, directory, asker, offer),
        )
        for offer in live_offers(records)
        if (level := level_of(directory, asker, offer_subject(model, offer.id)))
    }


def _users(records: Records, directory: Records, asker: User, offer: Offer) -> dict[str, OfferUser]:
    model = records.only(Model).id
    subject, users = offer_subject(model, offer.id), [asker]
    if level_of(directory, asker, subject) == "admin":
        permits = (permit for one in (model, subject) for permit in directory.find(Permit, "subject", one))
        users += [directory.need(User, permit.user) for permit in permits]
    return {
        user.id: OfferUser(level, user.display_name)
        for user in in_order(users)
        if (level := level_of(directory, user, subject))
    }


def _connection(records: Records, inbound: Inbound) -> OfferConnection:
    relation = records.need(Relation, inbound.id)
    state = "suspended" if inbound.suspended else "error" if inbound.problem else "joined"
    bags = records.find(Bag, "audience", bag_id(relation.id, relation.remote))
    subnets = {one for bag in bags if bag.in_scope for one in bag.values.get("egress-subnets", "").split(",")}
    return OfferConnection(
        relation.remote_model,
        records.need(Admission, inbound.admission).user,
        int(relation.id),
        relation.far(relation.remote).endpoint,
        StatusInfo(state, inbound.problem, since_text(inbound.since)),
        tuple(sorted(subnets - {""})),
    )
