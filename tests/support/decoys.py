"""A seeded company warehouse. Its tables use everyday business words, so they compete with the real ones."""

import random

AREAS = {
    "crm": "account contact lead opportunity customer campaign territory quote sales_rep sales_target activity",
    "billing": "invoice payment refund subscription plan credit_note tax_rate payment_method dunning_notice discount",
    "hr": "employee department position salary timesheet leave_request candidate interview benefit training",
    "logistics": "shipment carrier route vehicle driver depot delivery parcel customs_entry freight_rate",
    "stock": "product warehouse bin inventory_count supplier purchase_order goods_receipt batch brand price_list",
    "support": "ticket agent queue escalation article survey chat_message service_level attachment review",
    "web": "visitor session page_view click experiment device referrer cart search_term user_profile",
    "finance": "ledger journal_entry cost_center budget currency exchange_rate bank_transaction asset expense balance",
    "clinic": "patient doctor appointment prescription diagnosis ward lab_result insurer referral treatment",
    "school": "student teacher course enrollment grade classroom exam scholarship library_book term",
    "plant": "machine work_order defect sensor reading shift material inspection downtime recipe",
    "estate": "property tenant lease building unit viewing mortgage address region listing",
    "travel": "flight airport booking passenger hotel room fare itinerary country loyalty_member",
    "media": "video channel creator playlist comment rating advert license topic viewer",
    "it": "server incident deployment repository user_account role alert certificate domain_name change_request",
    "insurance": "policy claim broker premium coverage adjuster risk beneficiary settlement vehicle_model",
    "retail": "store register receipt promotion gift_card return_item cashier store_sale shelf voucher",
    "energy": "meter tariff outage substation consumption turbine forecast contract emission grid_zone",
    "legal": "matter client court hearing document clause counsel filing trademark case_note",
    "projects": "project milestone task sprint team resource deliverable issue approval organization_unit",
}
VARIANTS = ["", "_history", "_daily", "_archive", "_audit", "_staging", "_summary", "_snapshot", "_import", "_monthly"]
COLUMNS = {
    "text": "name title description status type category code email phone city state country notes source reason "
    "first_name last_name url language priority label reference channel owner_name postal_code created_by segment",
    "numeric(12, 2)": "amount total_amount price cost balance score rate weight discount tax_amount length "
    "average_value",
    "integer": "quantity version year month rank duration_days item_count sequence_number attempts capacity",
    "timestamptz": "created_at updated_at deleted_at started_at ended_at approved_at loaded_at last_seen_at",
    "date": "start_date end_date due_date effective_date report_date",
    "boolean": "is_active is_deleted is_default is_verified",
}
REMARKS = [
    "The {column} of the {entity}",
    "{column} as last reported for this {entity}; may be null for old records",
    "Used in the {area} team's monthly report",
    "Copied from the {area} system each night",
]


def statements(count, schema=None):
    """One script for each table. Each area gets a schema of its own, unless one is given for all."""
    chance = random.Random(1)
    typed = [(name, kind) for kind, listed in COLUMNS.items() for name in listed.split()]
    entities = [(area, entity) for area, listed in AREAS.items() for entity in listed.split()]
    made = {area: [] for area in AREAS}
    for number in range(count):
        turn, place = divmod(number, len(entities))
        area, entity = entities[place]
        copy, variant = divmod(turn, len(VARIANTS))
        home = schema or f"{area}{copy or ''}"
        prefix = f"{area}{copy or ''}_" if schema else ""
        table = f'{home}."{prefix}{entity}{VARIANTS[variant]}"'
        own = chance.sample(typed, chance.randint(6, 26))
        parents = chance.sample(made[area], min(len(made[area]), chance.randint(1, 3)))
        columns = [f"{entity}_id bigint{'' if variant else ' PRIMARY KEY'}"]
        columns += (
            f"{parent}_id bigint{'' if variant else f' REFERENCES {target}'}"
            for parent, target in dict(parents).items()
            if parent != entity
        )
        columns += (f"{name} {kind}" for name, kind in own)
        script = [f"CREATE SCHEMA IF NOT EXISTS {home}", f"CREATE TABLE {table} ({', '.join(columns)})"]
        if chance.random() < 0.4:
            about = entity.replace("_", " ")
            script.append(f"COMMENT ON TABLE {table} IS 'One row for each {about} known to {area}'")
            for name, _ in own[: len(own) // 2]:
                remark = chance.choice(REMARKS).format(column=name.replace("_", " "), entity=about, area=area)
                script.append(f"COMMENT ON COLUMN {table}.{name} IS $${remark}$$")
        if not variant:
            made[area].append((entity, table))
        yield ";".join(script)


def create(session, count, schema=None):
    """Returns the patterns that cover them."""
    scripts = list(statements(count, schema))
    for start in range(0, count, 100):  # A transaction can lock only so many tables.
        session.do(";".join(scripts[start : start + 100]))
    return sorted({f"{script.split(';')[0].split()[-1]}.*" for script in scripts})
