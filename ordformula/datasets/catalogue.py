"""What each table holds, and whom to credit for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Entry:
    """The description of tables/NAME.csv."""

    description: str
    credit: str
    response: str
    levels: Sequence[str] | Sequence[int]
    is_ordered: bool = True
    factors: Mapping[str, Sequence[str]] = field(default_factory=dict)
    count: str | None = "count"  # None if the file has a row for each observation
    subject: str | None = None


_LOW_TO_HIGH = ("Low", "Medium", "High")
_GRIZZLE = "Grizzle, Starmer and Koch (1969)"
_TEACHING = "A teaching example from the lecture notes 'Categorical Data Analysis'"

TABLES = {
    "arthritis": Entry(
        "Improvement in rheumatoid arthritis (1 none, 2 some, 3 marked) in a trial against placebo",
        "Koch and Edwards (1988)",
        "improved",
        (1, 2, 3),
        factors={"arm": ("Placebo", "Treated"), "sex": ("Female", "Male")},
        count=None,
    ),
    "cancer": Entry(
        "Severity of cancer in ten occupations",
        "Hirotsu (1978, 1983)",
        "y",
        ("mild", "moderate", "severe"),
        factors={"occ": tuple("ABCDEFGHIJ")},
    ),
    "cervix": Entry(
        "Seven pathologists' grades of 118 slides, from 1 (negative) to 5 (invasive carcinoma)",
        "Holmquist, McMahan and Williams (1967), as printed by Landis and Koch (1977)",
        "grade",
        (1, 2, 3, 4, 5),
        factors={"pathologist": tuple("ABCDEFG")},
        count=None,
        subject="slide",
    ),
    "depression": Entry(
        "Normal (n) or abnormal (a) at three times, by diagnosis and treatment",
        "Koch et al. (1977)",
        "y",
        ("n", "a"),
        factors={"diagnosis": ("mild", "severe"), "treatment": ("std", "new")},
        count=None,
        subject="subject",
    ),
    "drugs": Entry(
        "Favourable (F) or unfavourable (U) response of each subject to three drugs",
        _GRIZZLE,
        "y",
        ("F", "U"),
        factors={"drug": ("A", "B", "C")},
        count=None,
        subject="subject",
    ),
    "dumping": Entry(
        "Severity of dumping syndrome after four operations in four hospitals",
        _GRIZZLE,
        "severity",
        ("none", "slight", "moderate"),
        factors={"treatment": ("a", "b", "c", "d")},
    ),
    "guthrie": Entry(
        "A binary response on four trials, in three groups",
        "Guthrie (1981)",
        "y",
        (0, 1),
        factors={"trial": ("t1", "t2", "t3", "t4")},
        count=None,
        subject="subject",
    ),
    "housing": Entry(
        "Tenants' satisfaction, by influence, type of housing and contact with neighbours",
        "Madsen (1976)",
        "Sat",
        _LOW_TO_HIGH,
        factors={
            "Infl": _LOW_TO_HIGH,
            "Type": ("Tower", "Apartment", "Atrium", "Terrace"),
            "Cont": ("Low", "High"),
        },
        count="Freq",
    ),
    "liver": Entry(
        "Stage at biopsy in primary biliary cholangitis, with clinical signs and blood tests",
        "Mayo Clinic; Dickson et al. (1989), CC BY 4.0",
        "stage",
        (1, 2, 3, 4),
        factors={"sex": ("f", "m")},
        count=None,
    ),
    "mental_health": Entry(
        "Mental health by parents' socioeconomic status, with its orthogonal polynomials p1 to p5",
        "Srole et al. (1962), as analysed by Haberman (1974)",
        "health",
        ("well", "mild", "moderate", "impaired"),
    ),
    "nhanes": Entry(
        "Age group, race, sex and high cholesterol in a survey with strata, PSUs and weights",
        "US National Center for Health Statistics, NHANES 2009-2010, as extracted for R's survey package",
        "age_group",
        (1, 2, 3, 4),
        count=None,
    ),
    "rats": Entry(
        "Reaction of rats of three ages to five doses",
        _TEACHING,
        "reaction",
        ("pos", "neg", "neutral"),
        is_ordered=False,
    ),
    "school": Entry(
        "Pupils' preferred style of learning, by school and programme",
        "Stokes, Davis and Koch (1995)",
        "style",
        ("self", "team", "class"),
        is_ordered=False,
        factors={"program": ("regular", "afternoon")},
    ),
    "signal": Entry(
        "Confidence ratings at six signal intensities",
        _TEACHING,
        "confidence",
        ("very low", "low", "medium", "high", "very high"),
    ),
    "streptomycin": Entry(
        "Chest X-ray after six months in a trial in tuberculosis, by arm and condition at entry",
        "Medical Research Council (1948), as transcribed for Peter Higgins's R package medicaldata",
        "outcome",
        ("death", "much worse", "worse", "no change", "better", "much better"),
        factors={"arm": ("Control", "Streptomycin"), "condition": ("poor", "fair", "good")},
    ),
    "wine": Entry(
        "Bitterness of wine as rated by nine judges, by temperature and skin contact",
        "Randall (1989)",
        "rating",
        (1, 2, 3, 4, 5),
        factors={"temp": ("cold", "warm"), "contact": ("no", "yes")},
        count=None,
        subject="judge",
    ),
}
