"""Gives the terms of a parsed question their one meaning in the model, as arguments for the compiler."""

from ...indexing.folding import fold
from ...jsontext import Json
from ...semantic import choosing, joins, request
from ...semantic.model import Column, Filter, Metric, SemanticModel, Table
from .calculations import Calculations
from .grammar import Condition, Measure, Parsed
from .periods import Period
from .terms import Term, not_a_filter, refusal
from .vocabulary import Vocabulary
from .words import Role, phrase

# "How many sales" asks for a count, and "total sales" for money, whatever the model has under that name.
_MONEY = {"sale", "revenue", "amount", "income", "cost", "price", "profit", "value", "total", "payment", "refund"}


class Interpretation:
    """`turns` is a question and its follow-ups. What a later one says replaces the like of it."""

    def __init__(self, model: SemanticModel, vocabulary: Vocabulary, turns: list[Parsed]) -> None:
        self.model = model
        self.vocabulary = vocabulary
        self.turns = turns
        self.counted_filters: list[Filter] = []
        self.measured = next((turn for turn in reversed(turns) if turn.measures), turns[0])
        self.grouped = next((turn for turn in reversed(turns) if turn.groups or turn.has_trend), turns[0])
        self.metrics = [self._metric(measure) for measure in self.measured.measures]
        self.tables = choosing.tables_of(model, self.metrics)  # Those whose rows are measured.
        self.columns: list[Column] = []
        self.grain: str | None = None
        self.time: Column | None = None
        self.period: Period | None = None
        self.calculations = Calculations(turns, self.measured, self.grouped, self.metrics)

    def arguments(self) -> Json:
        ranking, is_listing = self.grouped.ranking, self.turns[0].is_listing
        loses_ranking = not ranking and any(turn.ranking for turn in self.turns)
        forgets = any(turn.is_overall for turn in self.turns[1:])  # But what?
        if loses_ranking or forgets or (is_listing and (self.metrics or self.grouped is not self.turns[0])):
            raise refusal("I cannot tell how that changes the last question; ask it in full")
        if self.measured.asks_amount and all(metric.aggregation in ("count", "rows") for metric in self.metrics):
            raise refusal('"how much" asks for an amount, but the question names none')
        for measure, metric in zip(self.measured.measures, self.metrics, strict=True):
            counts_rows = Role.TABLE in measure.term.roles and metric.aggregation in ("count", "rows")
            if self.measured.asks_distinct and not (counts_rows or metric.ignores_repeats):
                raise refusal(f'the semantic model does not say how to count different "{measure.term.text}"')
        limit_per = self._groups()
        self.tables = self.tables or {column.table for column in self.columns}
        is_total = self.measured.is_overall or any(
            each.how == "sum" or each.term.phrase[0] == "total" for each in self.measured.measures
        )
        filters = self._filters(splits=not (ranking or is_listing or is_total))
        if self.calculations.has_share:
            self.calculations.check_share(self.columns, filters, self.counted_filters)
        if self.calculations.run_over_time:
            self._settle_calculated_time()
        self._settle_time(ranked=bool(ranking))
        metrics = self.calculations.arguments(self.grain)
        arguments: Json = {
            "metrics": metrics,
            "dimensions": [column.full_name for column in dict.fromkeys(self.columns)],
            "time_grain": self.grain,
            "filters": filters,
            "order_by": ranking and [f"{metrics[-1]} {ranking.direction}"],
            "limit": ranking and ranking.limit,
            "limit_per": limit_per,
        }
        return {key: value for key, value in arguments.items() if value}

    def _groups(self) -> list[str]:
        """Settles the columns and the grain. Returns those within which a ranking is made."""
        ranking, terms = self.grouped.ranking, self.grouped.groups
        if ranking and (len(self.metrics) > 1 or self.grouped.has_trend):
            raise refusal("I rank one thing by one metric")
        if ranking and len(terms) > 1 and (self.grouped.has_plain_group or not ranking.limit):
            raise refusal('to rank within groups, say how many and use "each", as in "top 3 products in each region"')
        for term in terms:
            if not (ranking and term is ranking.group):
                self._group(term)
        if not ranking:
            return []
        within = [*filter(None, [self.grain]), *(column.full_name for column in self.columns)]
        self._group(ranking.group)
        return within

    def _settle_calculated_time(self) -> None:
        """Growth and running totals go by the calendar, so the author's own years and weeks will not do."""
        grains = [term for term in self.grouped.groups if Role.GRAIN in term.roles]
        units = [term.roles[Role.GRAIN] for term in grains if "calendar" not in term.phrase]
        for unit in filter(None, [*units, self.calculations.compared_unit]):
            for own in self._own_units(unit):
                if unit in units or phrase(own.name) != (unit,):
                    remedy = f'ask for its growth or running total "by calendar {unit}"'
                    raise refusal(f'"{unit}" means {own.full_name} here, and I follow only the calendar; {remedy}')
        if not (self.grain or self.grouped.has_trend or any(column.is_dated for column in self.columns)):
            self.grain = self.calculations.implied_grain(self.period)
        self.calculations.check_whole_periods(self.period, self.grain or ("month" if self.grouped.has_trend else "day"))

    def _metric(self, measure: Measure) -> Metric:
        term, how = measure.term, measure.how
        roles = term.roles
        if how == "count" or not roles.keys() & {Role.METRIC, Role.FACT}:
            if how != "count" and (how not in (None, "sum") or not term.is_plural or term.phrase[-1] in _MONEY):
                raise refusal(f'I cannot tell what to measure about "{term.text}"')
            return self._count(term)
        if Role.METRIC in roles:
            metric: Metric = choosing.choose(self.model, term.text, roles[Role.METRIC], ())
            if how in (None, metric.aggregation) or (how, metric.aggregation) == ("sum", "count"):
                return metric
            if Role.FACT not in roles or metric.aggregation != "sum":
                raise refusal(f"{metric.name} is a metric already, and I cannot take its {how}")
        fact: Column = choosing.choose(self.model, term.text, roles[Role.FACT], ())
        # In "average price and weight", the average may go with both.
        others = {each.how for turn in self.turns for each in turn.measures} - {None, "sum", "count", fact.aggregation}
        usual = None if others else fact.aggregation
        if not (how := how or usual or ("sum" if term.phrase[0] == "total" else None)):
            raise refusal(f'say what you want of "{term.text}", such as its total or its average')
        is_grouped = bool(self.grouped.groups or self.grouped.has_trend)
        if measure.how not in (None, "sum") and self.grouped.has_rate:
            raise refusal(f'the {how} of "{term.text}" could be over single rows, or over totals')
        if measure.how in ("min", "max") and is_grouped and fact.aggregation == "sum":
            raise refusal(f'the {how} of "{term.text}" could be of single rows, or of totals')
        if fact.family not in ("whole", "number") and how in ("sum", "avg", "median"):
            raise refusal(f"{fact.full_name} is not a number")
        return request.aggregate(fact, how)

    def _count(self, term: Term) -> Metric:
        roles, words = term.roles, term.phrase
        tables: list[Table] = roles.get(Role.TABLE, [])
        if Role.FILTER in roles and not roles.keys() & {Role.METRIC, Role.FACT, Role.TABLE}:
            named: Filter = choosing.choose(self.model, term.text, roles[Role.FILTER], ())
            tables = [self.model.tables[named.table]]
            if words[-1] != phrase(named.table)[-1]:  # "Large orders" are orders, but "active" could be anything.
                raise refusal(f'"{term.text}" is a filter, and the question does not say what to measure')
            if len(self.measured.measures) > 1:
                raise refusal(f'I cannot tell which metrics "{term.text}" narrows')
            self.counted_filters.append(named)
        counts = self.vocabulary.counts
        metrics = counts.get(words) or [each for each in roles.get(Role.METRIC, []) if each.aggregation == "count"]
        metrics = metrics or [each for table in tables for each in counts.get(phrase(table.name), [])]
        if metrics:
            return choosing.choose(self.model, term.text, metrics, ())
        if len(tables) == 1 and tables[0].key:
            return request.row_count(tables[0].name)
        if not tables and not _MONEY & set(words):
            for role in (Role.METRIC, Role.FACT):
                if role in roles:
                    summed: Metric | Column = choosing.choose(self.model, term.text, roles[role], ())
                    if summed.family == "whole" and summed.aggregation == "sum":
                        return summed if isinstance(summed, Metric) else request.aggregate(summed, "sum")
        if not tables and Role.DIMENSION in roles:
            # "How many categories" counts a column's values, but "how many customers are active" does not.
            head = words.index("of") - 1 if "of" in words else -1
            column: Column = choosing.choose(self.model, term.text, roles[Role.DIMENSION], ())
            is_id = column.unique or phrase(column.name)[-1:] == ("id",)
            may_be_flag = column.family == "boolean" or (column.family == "whole" and not is_id)
            if words[head] == term.words[head].text or may_be_flag:
                raise not_a_filter(term)
            return request.aggregate(column, "count_distinct")
        raise refusal(f'the semantic model does not say how to count "{term.text}"')

    def _group(self, term: Term) -> None:
        roles = term.roles
        if Role.GRAIN in roles and "calendar" not in term.phrase and (own := self._own_units(roles[Role.GRAIN])):
            self.columns.append(choosing.choose(self.model, term.text, own, self.tables))
        elif Role.GRAIN in roles:
            if self.grain:
                raise refusal("I group by one unit of time at once")
            self.grain = roles[Role.GRAIN]
        elif Role.DIMENSION in roles and not self._names_rows(term):
            self.columns.append(choosing.choose(self.model, term.text, roles[Role.DIMENSION], self.tables))
        elif len(roles[Role.TABLE]) == 1 and (label := self.vocabulary.label(roles[Role.TABLE][0])):
            self.columns += label
        else:
            raise refusal(f'I cannot tell which column stands for "{term.text}"')

    def _own_units(self, unit: str) -> list[Column]:
        """The dimensions that the author calls by a unit of time, whose weeks may start on Sunday or years in July."""
        reached = choosing.shared_reach(self.model, self.tables)
        return [each for each in self.vocabulary.called((unit,), Role.DIMENSION) if each.table in reached]

    def _names_rows(self, term: Term) -> bool:
        """Whether a word for both a table and a dimension means the table. That keeps two Kims apart."""
        tables = term.roles.get(Role.TABLE, [])
        if len(tables) != 1 or not self.vocabulary.label(tables[0]):
            return False
        return all(phrase(each.name)[-1:] in (("name",), ("title",)) for each in self._dimensions(term))

    def _dimensions(self, term: Term) -> list[Column]:
        reached = choosing.shared_reach(self.model, self.tables)
        return [each for each in term.roles.get(Role.DIMENSION, []) if each.table in reached]

    def _settle_time(self, ranked: bool) -> None:
        dates = [column for column in self.columns if column.is_dated]
        if self.grouped.has_trend and not dates:
            self.grain = self.grain or "month"
        # Where the rows are called "daily revenue", that asks for each day's.
        is_daily = any(each.term.phrase[0] == "daily" and not each.how for each in self.measured.measures)
        if is_daily and not (self.grain or dates or ranked) and all(not metric.slot for metric in self.metrics):
            self.grain = "day"
        if self.grain and not dates:
            self.columns.insert(0, self.time or choosing.time_dimension(self.model, self.tables))
        elif any(column.family == "timestamp" for column in dates):
            self.grain = self.grain or "day"

    def _filters(self, splits: bool) -> list[Json]:
        settled: dict[Column | Filter | Role, list[Json]] = {}
        mentioned: list[Term] = []
        narrowed = set(self.tables) if len(self.tables) == 1 else set()
        for turn in self.turns:
            counted = self.counted_filters if turn is self.measured else []
            said: dict[Column | Filter | Role, list[Json]] = {each: [{"name": each.full_name}] for each in counted}
            for condition in turn.conditions:
                if condition.role == Role.TABLE:
                    mentioned += condition.terms
                    continue
                subject, tests = self._condition(condition)
                if subject in said:
                    what = "one period" if subject == Role.PERIOD else "each condition"
                    raise refusal(f'I take {what} once, so "{condition.terms[0].text}" is one too many')
                said[subject] = tests
            if any(self._are_alike(old, new) for old in settled.keys() - said.keys() for new in said.keys() - settled):
                raise refusal("I cannot tell whether that condition replaces an earlier one; ask it in full")
            settled |= said
        for subject, tests in settled.items():
            if isinstance(subject, Column | Filter) and tests:
                narrowed.add(self._reached(subject).table)
                # "In Europe and Asia" could ask for each, or for both together. Without "total", it is each.
                if splits and isinstance(subject, Column) and len({fold(v) for v in tests[0].get("values", [])}) > 1:
                    self.columns.append(subject)
        for term in mentioned:  # "Revenue from customers in Asia" is clear, but "revenue from refunds" is not.
            if not narrowed & {table.name for table in term.roles[Role.TABLE]}:
                raise refusal(f'I cannot tell how "{term.text}" narrows the question')
        return [test for tests in settled.values() for test in tests]

    def _are_alike(self, old: Column | Filter | Role, new: Column | Filter | Role) -> bool:
        """After "in France", "and in Asia?" replaces the country, though it names a continent."""
        if not (isinstance(old, Column) and isinstance(new, Column)):
            return isinstance(old, Filter) and isinstance(new, Filter)
        tables = {old.table, new.table}
        is_chain = any(tables <= joins.reach(self.model, each) for each in tables)
        return len(tables) == 1 or (is_chain and not tables & self.tables)

    def _reached(self, named: Column | Filter, lead: str = "") -> Column | Filter:
        if named.table not in choosing.shared_reach(self.model, self.tables):
            cause = f"{lead}{named.full_name} does not describe the rows of {' and '.join(sorted(self.tables))}"
            for table in sorted(self.tables):
                for bridge in joins.bridges(self.model, table):
                    if named.table in joins.reach(self.model, bridge) and not self.model.tables[bridge].unreadable:
                        raise refusal(f"{cause}: each can have several, which {bridge} lists")
            raise refusal(cause)
        return named

    def _condition(self, condition: Condition) -> tuple[Column | Filter | Role, list[Json]]:
        term, about = condition.terms[0], condition.about
        if condition.role == Role.FILTER:
            named: Filter = choosing.choose(self.model, term.text, term.roles[Role.FILTER], self.tables)
            return named, [{"name": named.full_name}]
        if condition.role == Role.ALL:
            return self._every(term)
        if condition.role == Role.PERIOD:
            period = self.period = term.roles[Role.PERIOD]
            if not (period.start or period.end):
                return Role.PERIOD, []
            self._refuse_own_units(term)
            if about:
                self.time = choosing.choose(self.model, about.text, about.roles[Role.DIMENSION], self.tables)
            dates = [column for column in self.columns if column.is_time and column.table in self.tables]
            time = self.time or (dates[0] if len(dates) == 1 else choosing.time_dimension(self.model, self.tables))
            self._reached(time)
            bounds = {">=": period.start, "<": period.end}
            tests = [{"name": time.full_name, "op": op, "values": [str(day)]} for op, day in bounds.items() if day]
            return Role.PERIOD, tests
        return self._values(condition)

    def _refuse_own_units(self, period: Term) -> None:
        """A period is read by the calendar, which is not what the author's word for a fiscal year means."""
        if "calendar" in period.phrase:
            return
        for word in period.phrase:
            unit = "quarter" if word in ("q1", "q2", "q3", "q4") else word
            own = self._own_units(unit) if unit in ("week", "month", "quarter", "year") else []
            if other := next((each for each in own if phrase(each.name) != (unit,)), None):
                raise refusal(f'"{unit}" means {other.full_name} here; name one of its values, or give the dates')

    def _every(self, term: Term) -> tuple[Column | Role, list[Json]]:
        """Revenue for all promotions leaves out the orders that had none."""
        tables: list[Table] = term.roles.get(Role.TABLE, [])
        if Role.DIMENSION in term.roles:
            column = choosing.choose(self.model, term.text, term.roles[Role.DIMENSION], self.tables)
        elif len(self.turns) == 1 and {table.name for table in tables} == self.tables:
            return Role.ALL, []
        elif len(self.turns) == 1 and len(tables) == 1 and tables[0].key:
            column = tables[0].columns[tables[0].key[0]]
        else:
            raise refusal(f'I cannot tell how "all {term.text}" narrows the question')
        return column, [{"name": column.full_name, "op": "is not null"}]

    def _values(self, condition: Condition) -> tuple[Column, list[Json]]:
        about, text = condition.about, " and ".join(term.text for term in condition.terms)
        named: list[Column] = about.roles.get(Role.DIMENSION, []) if about else []
        tables: list[Table] = about.roles.get(Role.TABLE, []) if about else []
        # "Customer 12" is not whoever lives on the 12th floor.
        is_number = Role.NUMBER in condition.terms[0].roles
        owned = [each for t in tables for each in (self.vocabulary.label(t) if is_number else t.columns.values())]
        holders: list[dict[Column, list[str]]] = []
        for term in condition.terms:
            numbers = {
                each: [str(term.roles[Role.NUMBER])]
                for each in named
                if Role.NUMBER in term.roles and each.family == "whole"
            }
            holders.append(term.roles.get(Role.VALUE, {}) | numbers)
        columns = [column for column in holders[0] if all(column in each for each in holders)]
        if about:
            columns = [each for each in columns if each in named] or [each for each in columns if each in owned]
        if not columns:
            where = f'"{about.text}"' if about else "one dimension"
            raise refusal(f'"{text}" is not among the values of {where}')
        column = choosing.choose(self.model, text, columns, self.tables, prefer_own=bool(about))
        self._reached(column, f'"{text}" cannot narrow this, because ')
        values = list(dict.fromkeys(value for each in holders for value in each[column]))
        return column, [{"name": column.full_name, "op": "in", "values": values}]
