"""Patterns for column names and row labels. All are matched against case-folded text."""

import re

_PERSON_WORDS = (
    "person|subject|subj|pupil|student|participant|respondent|examinee|case|patient|user|child"
)
_COVARIATE_WORDS = (
    "sex|gender|male|female|girl|boy|age|group|grp|condition|treatment|treated|arm|control|class|"
    "school|grade|year|site|cohort|country|region|race|ethnicity|language|ses|education|educ|"
    "marital|consent|booklet|block|form|version|time|wave|occasion|session|total|sum|weight|"
    "filter|status|finished|pass|passed|geschlecht|alter|gruppe|klasse|sexe|sexo|género"
)

ID_NAME = re.compile(
    rf"({_PERSON_WORDS})[ _.]?(id|no|nr|number|code)?|(.*[ _.]|response|[ps])?id|name|code"
)
GROUP_NAME = re.compile(r"(school|class|group|site|teacher|form|booklet|cohort).*")
ROW_INDEX_NAME = re.compile(r"|unnamed: 0|x|\.\.\.1|index|row|rownames?|nr|no\.?|#")
FREQUENCY_NAME = re.compile(r"freq|frequency|frequencies|counts?|n|f")
ITEM_NAME = re.compile(r"(item|question)([ _.]?(id|name|no|number))?|variable")
RESPONSE_NAME = re.compile(r"response|resp|answer|score|correct|value|y")
COVARIATE_NAME = re.compile(
    rf"({_COVARIATE_WORDS})([^a-z].{{0,12}})?|.*[_.]({_COVARIATE_WORDS})|(.*[ _.])?id"
    r"|(raw |test )?score|(n|number)[ _.]correct|freq|frequency|count"
)
COVARIATE_QUESTION = re.compile(
    r"((what is|please \w+) )?(your )?(gender|sex|age)( \w+)?[?:.]?|how old are you\??"
)
TOTALS_LABEL = re.compile(r"(.* )?(totals?|sum|summe|mean|average|mittelwert|correct)( \w+)?:?")
KEY_LABEL = re.compile(r"((answer |scoring )?key|maximum|max(imum|\.)? (points|score|marks)):?")
