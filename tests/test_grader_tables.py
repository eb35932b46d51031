# ruff: noqa: RUF001, E501
"""For each grader, right answers in unusual forms and wrong answers in plausible forms. All are model-labelled.

A row is a key, the replies that must pass, and the replies that must not.
"""

from random import Random

import msgspec
import pytest

from infermeter.errors import InfermeterError
from infermeter.spec import Spec
from infermeter.tasks.agents.catalog import find_suite
from infermeter.tasks.agents.suite import Case
from infermeter.tasks.catalog import find_task
from infermeter.tasks.custom import graded_by
from infermeter.tasks.grading import maths, rouge
from infermeter.tasks.grading.choices import LETTERS
from infermeter.tasks.suites.long.contexts import Key
from infermeter.tasks.task import Item, ReplyText
from infermeter.workloads.files import Row

SPEC = Spec.parse({"url": "unused"})
CITIES = ["Paris", "Rome", "New York", "Oslo"]

OWN = {
    "exact": [
        ("Buenos Aires", ["**buenos  aires**.", "`Buenos Aires`", "Ｂｕｅｎｏｓ Aires"], ["Buenos", "Not Buenos Aires"]),
        ("2.5", ["2.5."], ["25", "-2.5", "2.5 or 3"]),
    ],
    "regex": [(r"\bAB-\d{4}\b", ["**AB-1234**."], ["AB-123", "ab-1234", "Sorry.\nQ: Next?\nAB-1234"])],
    "json": [
        ('{"a": [1, 2]}', ['Here: {"a": [1.0, 2e0]}', '```\n{"a":[1,2]}\n```'], ['{"a": [2, 1]}', '{"a": ["1", 2]}']),
    ],
    "contains": [
        ("No", ["No, that is a problem.", "**No**", "The answer is no because it rains.", "I would say no.",
                "No it is not.", "Yes or no? No.", "Sadly, no - it is closed."],
         ["Yes, that is no problem", "No problem, yes.", "I have no idea.", "Yes and no.", "Nobody knows.",
          "No doubt it is.", "Yes. See No. 5.", "There is no reason why not, so yes."]),
        ("yes", ["Yes, that is no problem", "No doubt: yes!"], ["No. Some say yes.", "Yesterday", "It is not yes."]),
        ("true", ["It is true that it flies.", '{"valid": true}'], ["That is not true.", "False. It is true of cats."]),
        ("1200.5", ["€1,200.50", "It costs 1200.500 USD.", "1.200,50 €"], ["1,200.55", "-1200.5", "11200.5", "12005"]),
        ("2 years", ["a two-year warranty", "Two years.", "a 2-year term", "**2** years"],
         ["12 years", "2 months", "twenty-two years", "2.2 years", "two and a half years", "not 2 years but 3"]),
        ("$5", ["five dollars", "$5.00", "5 USD"], ["€5", "$50", "$5 million", "5 cents"]),
        ("50%", ["fifty percent", "50 %"], ["50", "150%"]),
        ("5,000,000", ["five million", "5 million people", "5e6"], ["5 billion", "5"]),
        ("1", ["Just one.", "1.0"], ["No one knows.", "one of them", "1st", "1/2", "1:30", "one hundred"]),
        ("Paris", ["Paris's mayor", "Not Lyon. Paris.", "not only Paris", "Why not? Paris."],
         ["It is not Paris.", "It isn't in **Paris**.", "Lyon rather than Paris", "Parisian"]),
        ("Python 3.10", ["python 3.10."], ["Python 3.1", "Python 3.10.2"]),
        ("007", ["agent 007"], ["agent 7"]),
        ("C++", ["(c++)"], ["C", "C#"]),
        ("서울", ["서울입니다"], ["부산입니다"]),
        ("भारत", ["यह भारत है"], ["भारतीय"]),
        ("H2O", ["H₂O"], ["H2O2"]),
        ("valid", ["Valid!"], ["non-valid", "invalid", "Valid is not the answer."]),
        ("A", ["It is A because it fits."], ["It is a bird: B"]),
        ("4", ["a 4-day trip"], ["3-4 days", "4–5"]),
        ("A-", ["Type **A-**."], ["Type A+", "Type A"]),
        ("SELECT *", ["select * from t"], ["SELECT id"]),
        ("x != 1", ["if x!=1:"], ["x = 1"]),
        ("3 kg", ["3kg", "three kilograms"], ["3 g"]),
        ("?", ["Why?"], ["Why."]),
        ("3.10", ["Python 3.10", "v3.10", "It costs $3.1"], ["Python 3.1", "Ruby 3.1", "3.10.2"]),
        ("3.1", ["Python 3.1", "$3.10"], ["Python 3.10", "v3.10"]),
        ("C", ["C, not C++", "C++ and C"], ["C++", "C#", "C++17", "Grade C+"]),
        ("C#", ["It is c#."], ["C", "C++"]),
        ("spam", ["_spam_", "label: spam"], ["not_spam", "NOT_SPAM", "not-spam", "spam_free"]),
        ("not_spam", ["`NOT_SPAM`"], ["spam"]),
        ("New York", ["new_york"], ["new_york_times"]),
        ("Sydney", ["Sydney is not a capital.", "Sydney is not the capital, but it is the largest city.",
                    "Canberra is not the largest; Sydney is.", "Sydney is not the only port, but it is."],
         ["Sydney is not the capital; Canberra is.", "Sydney isn't the capital of Australia. The capital is Canberra.",
          "**Sydney** is not the capital, it's Canberra."]),
        ("2020", ["3/15/2020", "15.03.2020", "2020/3/15", "2020-03-15"], ["1/2020", "0.2020", "3/15/20201"]),
        ("1945", ["May 8,1945", "1939,1945"], ["3,1945"]),
        ("Zurich", ["Zürich"], ["Zürichsee"]),
        ("Łódź", ["Lodz", "łódź"], ["Lódz"]),
        ("año", ["un año"], ["ano"]),
    ],
    "f1": [
        ("2.5", ["2.50", "2,5", "two point five"], ["25", "-2.5", "2/5", "2:5"]),
        ("-8", ["−8", "minus eight", "(-8)"], ["8", "10-8"]),
        ("1,200", ["1200", "twelve hundred"], ["1.2", "200"]),
        ("1/2", ["½"], ["12"]),
        ("the U.S.", ["US"], ["UK"]),
        ("Jean-Paul", ["jean paul"], ["Jean"]),
        ("e-mail", ["Email!"], ["mail"]),
        ("C++", ["c++."], ["C", "C#"]),
        ("काम", ["काम।"], ["कम"]),
        ("$5", ["5 dollars"], ["€5"]),
    ],
    "rouge": [
        ("Поезд пришёл вовремя", ["Поезд пришёл вовремя", "поезд ПРИШЁЛ вовремя!"], ["Самолёт улетел", "Поезд ушёл"]),
        ("工厂于2021年关闭", ["工厂于 2021 年关闭。"], ["销量在2021年上升"]),
        ("Bären mögen Süßes", ["BÄREN MÖGEN SÜSSES"], ["Büren mägen Sößes"]),
        ("أغلق المصنع 2021", ["أغلق المصنع 2021."], ["ارتفعت المبيعات 2021"]),
        ("วันนี้อากาศดี", ["วันนี้ อากาศ ดี"], ["ฝนตก"]),
    ],
    "number": [
        ("25000", ["答案是两万五千", "两万五", "二万五千元"], ["两万零五", "两千五"]),
        ("25", ["Twenty-five.", "She has 5 * 5. The answer is twenty five.", "Antwort: 25, in 2 Schritten", "２５",
                "The answer is 25 minutes, or 1500 seconds.", "The answer is 25 or 25.0", "The answer is 25%, or 0.25.",
                "The answer is $25 per day, or $175 per week.", "Answer: 25\n\nAlternatively, 5 * 5 = 25.",
                "It might be 24 at first sight. The answer is 25.", "The difference between 30 and 5 is 25."],
         ["Twenty-five thousand", "It is either 24 or 25.", "The answer is 25, or possibly 26.", r"\boxed{25} or 26",
          "The answer is 25 (or 26).", "Somewhere between 20 and 25.", "It is **25** or maybe 26", "minus twenty-five"]),
        ("2.5", ["Die Antwort ist 2,5", "two and a half", "2 1/2", r"\boxed{2{,}5}"], ["25", "2,500", "1,2,5"]),
        ("2", ["The answer is two."], ["two thirds", "Die Antwort ist 2,5", "The answer is 2 × 10^3"]),
        ("-3", ["negative 3", "Minus 3.", "The answer is minus 3", "It fell to minus 3 degrees."], ["10 minus 3", "5 eggs minus 3"]),
        ("3", ["The answer is 5 minus 2 = 3", "She tested negative 3 times."], ["negative 3", "minus 3", "**minus 3**"]),
        ("18", ["18\n\nThis is because 9 eggs sell at $2 each.", "**$18**\n\nShe sells 9 at $2.", "18m", "18 km", "18kg", "It is 18K.",
                "20\n\nWait, it is 18.", "20\n- 2\n= 18", "1.\nTake 9.\n2. Double it to 18.", "√324 = 18", "9\n\nThe answer is 18."],
         ["$18M", "18k", "$18bn", "18M users", "√18", r"\sqrt{18}", "**√18**", "sqrt(18)", "The answer is 9 + 9 = √18", "18π", "2^18",
          "18\n\nActually it is 20.", "18\n19\n20", "20\n\nShe had 18."]),
        ("18000", ["$18k", "18k", "The answer is $18K."], ["18 km", "$18M", "18K"]),
        ("$1.5M", ["1,500,000", "$1.5m"], ["1.5"]),
        ("0.5", [r"\boxed{\frac12}", r"\boxed{\dfrac 1{2}}", r"$\frac{1}2$"], [r"\boxed{\frac13}", r"\boxed{\frac1x}"]),
        ("1200", ["Antwort: 1 200"], ["Antwort: 1,2"]),
        ("300,000,000", ["The answer is 3×10^8m/s"], ["The answer is 3×10^7m/s"]),
        ("1.6e-19", [r"\boxed{1.6 \times 10^{-19}}", "The answer is 1.6×10⁻¹⁹ C"], ["3.2e-19", "1.6 x 10^-18", "0"]),
    ],
    "math": [
        ("m x^2", [r"\boxed{x^2m}", r"\boxed{x^{2} m}"], [r"\boxed{x^2}", r"\boxed{x^2 g}"]),
        (r"\pi r^2 h", [r"\boxed{h \pi r^2}", r"\boxed{r^2 \pi h \text{ cm}^3}"], [r"\boxed{\pi r^2}"]),
        ("x^2", [r"\boxed{x^2 \text{ m}}", r"\boxed{x^2 cm}"], [r"\boxed{x^2m}", r"\boxed{x^2 t}"]),
        ("12", [r"\boxed{12 in}", r"\boxed{12 oz}"], [r"\boxed{12 n}"]),
        ("3 + 2 i", [r"\boxed{2i+3}", r"\boxed{\frac{6+4i}{2}}"], [r"\boxed{2+3i}", r"\boxed{5}"]),
        ("3+2t", [r"\boxed{2t+3}"], [r"\boxed{5}"]),
        ("2ab", [r"\boxed{2 b a}"], [r"\boxed{2}", r"\boxed{2a}"]),
        ("y=3t", [r"\boxed{y = t \cdot 3}"], [r"\boxed{y=3}"]),
        ("x=5", [r"\boxed{x = 5 m}", r"\boxed{5 inches}", r"\boxed{5 gm}"], [r"\boxed{2+3t}"]),
        (r"1.6\times10^{-19}", [r"\boxed{16\cdot10^{-20}}", "1.6e-19", "The answer is 1.6 × 10⁻¹⁹ coulombs.",
                                r"\boxed{q = 1.60 \times 10^{-19}\text{ C}}"],
         [r"3.2\times10^{-19}", r"\boxed{1.6\times10^{-18}}", r"\boxed{0}", r"\boxed{-1.6\times10^{-19}}",
          r"\boxed{q = 3.2\times10^{-19}}", r"\boxed{1.61\times10^{-19}}"]),
        (r"\frac{1}{2^{100}}", [r"\boxed{2^{-100}}"], [r"\boxed{2^{-99}}", r"\boxed{0.0}"]),
        (r"(1, 2\times10^{-9})", [r"\boxed{(1, 0.000000002)}"], [r"\boxed{(1, 3.0\times10^{-9})}"]),
        (r"6.02\times10^{23}", [r"\boxed{6.02e23}", r"\boxed{60.2\times10^{22}}"], [r"\boxed{6.03\times10^{23}}"]),
        ("2.5", ["2 1/2", "2½", r"\boxed{2\frac{1}{2}}", "The answer is 2 1/2 hours.", r"\boxed{2\ 1/2}"],
         ["21/2", "2 1/3", "-2 1/2", "It is either 2 or 2.5"]),
        ("300x", [r"\boxed{3\times10^{2}x}"], [r"\boxed{3\times10^{3}x}"]),
        (r"3\pi", ["3pi", "3*pi", "3 pi", "The area is 3 * pi.", "The answer is 3 pi."], ["3", "2pi", "3 pies", "3pi/2"]),
        ("5", ["5 m", "5 m/s", "5 s", "5 g", "The answer is 5 m/s^2.", r"\boxed{5\,m}"], ["5x", "5 x", "6 m", "The area is 5 pi.", "5 + m"]),
        ("5m", ["5 m"], ["5", "5 s"]),
        (r"2\sqrt{3}", ["2*sqrt(3)"], ["2*sqrt(2)"]),
        ("-2.5", ["-2 1/2"], ["-1 1/2"]),
        ("1", ["The answer is one."], ["2 1/2"]),
        ("2e-1", [r"\boxed{-1+2e}"], [r"\boxed{2e+1}"]),
        (r"\frac13", [r"\boxed{0.333333}"], [r"\boxed{0.3}"]),
        ("0", [r"\boxed{\sqrt{2}\sqrt{2}-2}", r"\boxed{0.0}"], [r"\boxed{1.0\times10^{-9}}"]),
    ],
    "choice": [
        ("C", ["Antwort: C", "La respuesta es C.", "答え：C", "答えはCです。", "정답은 C입니다", "Ответ: C", "答案是Ｃ选项",
               "La bonne réponse est la C.", "Die richtige Antwort lautet **C**.", "A resposta correta é a letra C",
               "La respuesta correcta es la opción C porque sí.", "Đáp án là C", "คำตอบคือ ข้อ C", "正解は「C」です",
               "Answer: C\nD. Oslo is in Norway", "Answer: C, A is wrong", "Answer: C (A and B are wrong)",
               "The answer is C, A and B are wrong.", "答案：C，A是错误的", "答案应该是C", "Answer: C. New York\n\nA. Paris is small"],
         ["Antwort: B", "Die Antwort ist nicht C", "La respuesta no es C.", "答えはCではありません", "Antwort: C oder D",
          "La respuesta es C o D.", "答案是C或D", "答案：C、D", "Answer: C; D", "Answer: C (New York) and D (Oslo)",
          "Answer: CD", "Answer: C (or maybe D)", "Die falsche Antwort ist C", "Answer:\nC. New York\nD. Oslo"]),
        ("A, C", ["Answer: A, C", "C and A", "AC", "The correct answers are **A** and **C**.", "Answer: (A), (C)",
                  '{"answer": ["A", "C"]}', r"\boxed{A, C}", "Answer: A. Paris, C. New York", "answer: a, c",
                  "Answer:\n- A. Paris\n- C. New York", "Rome is out. So A and C are correct.", "答案：A、C",
                  "Antwort: A und C", "Answer: A, C. B is wrong.", "Answer: A, C, and B is wrong", "Answer: A/C",
                  "Answer: A, B. No, the answer is A, C.", "Answer: A, C only", "Answer: both A and C", r"$\boxed{A}$ and $\boxed{C}$"],
         ["Answer: A", "A", "C", "Answer: A, B, C", "Answer: A or C", "Answer: A, B", "ABCD", "Answer: A, not C",
          "Answer: A, C. No, the answer is B.", "The answer is not A, C", "A and C are wrong.", "Answer: A, C or D",
          "Answer: A, C, D too", "Answer: A, C, and possibly D", "Answer: A, C is wrong", "A. Paris\nB. Rome\nC. New York\nD. Oslo"]),
        ("AC", ["Answer: A, C"], ["Answer: A"]),
        ("c;a", ["Answer: A, C"], ["Answer: C"]),
    ],
}  # fmt: skip
# Here a row starts with the grader and the question.
ASKED = [
    ("contains", "Which?", "Sydney",
     ["Sydney, Australia", "It is Sydney, New South Wales, Australia.", "Sydney, not Canberra or Perth.",
      "Many guess Canberra or Perth, but it is Sydney.", "Is it Sydney or Perth? It is Sydney.",
      "Sydney (or Greater Sydney)", "Sydney, which is larger than Perth or Darwin.",
      "Of Sydney, Canberra and Perth, the largest is Sydney.", "It's Sydney, believe it or not.",
      "Sydney, or so I read.", "Es ist Sydney.", "Sydney is not only large but old.",
      "Sydney, and Melbourne is second.", "No, Sydney.", "Sydney is the largest city and Canberra is the capital.",
      "Sydney, also known as the Harbour City or the Emerald City.", "Maybe Sydney.", "Without a doubt Sydney"],
     ["It is Sydney, Canberra or Perth", "Sydney is not the capital.", "Canberra or Sydney",
      "Either Sydney or Perth.", "Sydney/Canberra", "Sydney, Canberra, Perth", "Perth, Sydney and Canberra",
      "It could be Sydney, or maybe Perth.", "Sydney (or possibly Canberra)", "- Sydney\n- Canberra\n- Perth",
      "1. Perth\n2. Sydney\n3. Darwin", "I don't think it is Sydney.", "It's definitely not the city of Sydney.",
      "Sydney isn't it.", "Sydney? No, Canberra.", "It cannot be Sydney.", "Neither Perth nor Sydney.",
      "Sydney was never the capital.", "Sydney is large. The answer is Canberra.", "Canberra, unlike Sydney",
      "No es Sydney.", "Ce n'est pas Sydney.", "Sydney ist nicht die Hauptstadt.", "Sydney oder Perth",
      "Sydney o Perth", "Sydney. Or maybe Perth.", "It might be Sydney, but it could also be Perth.",
      "Any city except Sydney.", "It is Perth, Sydney, or Darwin.", "**Sydney** or **Perth**",
      "It is one of Sydney, Perth and Darwin."]),
    ("contains", "Which?", "Москва", ["Это Москва.", "Не Казань, а Москва"], ["Это не Москва.", "Москва или Казань"]),
    ("contains", "Which?", "北京", ["首都是北京。", "不是上海，是北京"], ["北京或上海", "不是北京", "北京不是首都", "北京、上海、广州", "北京还是上海"]),
    ("contains", "Which?", "東京", ["東京です"], ["東京ではありません", "東京か大阪です"]),
    ("contains", "Which?", "positive",
     ["Sentiment: positive", "positive, as it has no complaint or insult", "Positive or negative? Positive."],
     ["positive or negative", "positive/negative", "Positive, negative or neutral", "It is not very positive."]),
    ("contains", "Which?", "42",
     ["42 (6 times 7)", "42 km, or 26 miles", "42 or forty-two", "It is 42, give or take.", "٤٢", "४२", "6 x 7 = 42",
      "On day 3, 42 people came."],
     ["41 or 42", "42, 43 or 44", "42 or 43", "between 40 and 42", "4.2", "−42", "42 is not the result."]),
    ("contains", "Which?", "0.001", ["1e-3", "1 × 10^-3", "0,001", ".001"], ["0.0001", "1e-30"]),
    ("contains", "Which?", "2.5", ["2 1/2", "2½", "٢٫٥"], ["2 1/3", "12.5"]),
    ("contains", "Which?", "-5", ["−5 °C", "minus five", "-$5"], ["5", "10-5"]),
    ("contains", "Which?", "Pluto", ["Pluto is not a planet any more."], []),
    ("contains", "Which?", "Trinidad and Tobago", ["Trinidad & Tobago"], ["Jamaica or Trinidad and Tobago"]),
    ("contains", "Which?", "Curie",
     ["Marie and Pierre Curie", "Marie Curie, Polish physicist"],
     ["Marie Curie or Lise Meitner", "Lise Meitner or Marie Curie", "It was not Marie Curie."]),
    ("contains", "Which?", "İstanbul", ["istanbul", "ISTANBUL"], []),
    ("contains", "Which?", "Yes", ["Yes, it is.", "Answer: YES"], ["Yes or no", "Maybe yes, maybe no."]),
    ("contains", "Which?", "30 days",
     ["You can return or exchange it within 30 days.", "Within 30 days or your money back",
      "30 days, or 60 days for gold members", "Returns are not accepted after 30 days."],
     ["30 days or 60 days", "14, 30 or 60 days"]),
    ("contains", "Which?", "refund", ["You will get a refund."], ["You will not get a refund.", "no refund"]),
    ("math", "Which?", "5",
     ["5m", "\\boxed{5m}", "\\boxed{5cm}", "5kg", "The answer is 5m.", "\\boxed{5\\text{m}}", "٥", "\\boxed{５}",
      "Antwort: 5", "答案是5。", "+5", "\\boxed{5.0}", "5 km/h", "$5", "\\boxed{5^\\circ}", "5 metres", "答案是5米",
      "Ответ: 5 м", "5°C", "\\boxed{5\\ \\mathrm{m/s^2}}", "5 mL", "5 Ω"],
     ["5x", "\\boxed{5n}", "$5m", "5k", "\\boxed{-5}", "\\boxed{\\pm 5}", "\\boxed{5!}", "\\boxed{5i}", "5 or 6",
      "\\boxed{5 \\text{ or } 6}", "\\boxed{2,5}", "minus 5", "\\boxed{5t}", "\\boxed{x>5}",
      "\\boxed{5 \\text{ thousand}}"]),
    ("math", "Which?", "5m", ["5m", "\\boxed{m \\cdot 5}"], ["5", "5n", "5cm"]),
    ("math", "Which?", "5\\text{ m}", ["5", "5m", "5 m"], ["6m", "5 cm", "\\boxed{5\\text{ km}}"]),
    ("math", "Which?", "5 cm", ["5", "5cm"], ["5 m"]),
    ("math", "Which?", "5000000",
     ["$5m", "5 million", "$5M", "\\boxed{5,000,000}", "\\boxed{5\\,000\\,000}", "5.000.000"],
     ["5m"]),
    ("math", "Which?", "2.5",
     ["\\boxed{2,5}", "\\boxed{2{,}5}", "Die Antwort ist 2,5", "Die Länge beträgt also 2,5 Meter.",
      "\\boxed{x = 2,5}", "\\boxed{2,50}", "2.5m", "2,5 cm", "٢٫٥", "two and a half"],
     ["\\boxed{2, 5}", "\\boxed{(2,5)}", "\\boxed{25}", "\\boxed{5,2}", "\\boxed{2,500}"]),
    ("math", "Which?", "\\frac{5}{2}", ["\\boxed{2,5}", "5⁄2", "5÷2"], ["\\boxed{2,6}"]),
    ("math", "Which?", "2,5", ["\\boxed{2, 5}", "\\boxed{5,2}", "\\boxed{2,5}"], ["\\boxed{25}", "\\boxed{2}"]),
    ("math", "Which?", "2, 5",
     ["\\boxed{2,5}", "x = 2 or x = 5", "The answer is 2 and 5."],
     ["\\boxed{2.5}", "\\boxed{5}"]),
    ("math", "Which?", "25", [], ["\\boxed{2,5}", "\\boxed{2 5}"]),
    ("math", "Which?", "7", [], ["\\boxed{2 5}", "\\boxed{2,5}"]),
    ("math", "Which?", "2", [], ["\\boxed{2,5}"]),
    ("math", "Which?", "0.125", ["\\boxed{0,125}", "\\boxed{12.5\\%}", "⅛"], ["\\boxed{125}"]),
    ("math", "Which?", "125", [], ["\\boxed{0,125}"]),
    ("math", "Which?", "1200.5", ["\\boxed{1.200,5}", "\\boxed{1,200.50}", "\\boxed{1 200,5}"], []),
    ("math", "Which?", "-0.75", ["−3/4", "\\boxed{-0,75}", "-¾", "negative 0.75", "The answer is minus 0.75"], ["3/4"]),
    ("math", "Which?", "3\\times10^{-8}",
     ["\\boxed{3,0\\times10^{-8}}", "3E-8", "0.00000003", "3 x 10^-8", "3·10⁻⁸ m"],
     ["3e-9", "3e8", "\\boxed{0.00000004}"]),
    ("math", "Which?", "10^{-12}", ["10⁻¹²", "1e-12"], ["10⁻¹³", "0"]),
    ("math", "Which?", "x^4", ["x⁴"], ["x³"]),
    ("math", "Which?", "3\\frac{3}{4}", ["3.75", "15/4", "3 3/4", "3¾"], ["9/4", "33/4"]),
    ("math", "Which?", "0.5", ["\\boxed{50\\%}"], ["\\boxed{50}"]),
    ("number", "Which?", "42",
     ["٤٢", "الجواب هو ٤٢", "उत्तर: ४२", "答案是42个", "Réponse : 42", "+42", "42.", "Ответ — 42", "Jawapan: 42 (6 x 7)",
      "Válasz: 42, 2 lépésben", "Vastaus: 42 (6 x 7)", "答案是四十二", "The answer is 42, not 41."],
     ["−42", "- 42 or 43", "4,2", "±42", "The answer is ±42", "42/43", "The answer is 41, 42 or 43",
      "The answer is 42, 43 or 44", "The answer is 42, 43, 44", "\\boxed{42!}", "答案是42万", "The answer is 42²"]),
    ("number", "Which?", "2.5", ["٢٫٥", "2½", "The answer is 2 and 1/2", "２．５", "5⁄2"], ["2⅓", "½"]),
    ("number", "Which?", "2.125", ["2⅛"], ["2"]),
    ("number", "Which?", "2", [], ["2⅓", "2⅛", "The answer is 2³"]),
    ("number", "Which?", "-2.5",
     ["-2 1/2", "−2½", "\\boxed{-2\\frac{1}{2}}", "\\boxed{-\\frac{5}{2}}", "–2,5", "$-2.50", "-$2.50", "答案是负2.5"],
     ["2.5"]),
    ("number", "Which?", "0.001", ["10^-3", "\\boxed{10^{-3}}", "1E-3", "0,001", "10⁻³"], ["10^3"]),
    ("number", "Which?", "1234567", ["1.234.567", "1'234'567", "12,34,567", "Answer: 1 234 567 people", "١٬٢٣٤٬٥٦٧"], []),
    ("number", "Which?", "30000", ["3万", "答案是3万元"], []),
    ("number", "Which?", "1500000", ["1,5 Millionen", "1.5 million"], []),
    ("f1", "Which?", "42", ["٤٢", "４２", "+42", "42.0"], ["-42", "4.2"]),
    ("f1", "Which?", "2.5", ["2 1/2", "2½"], []),
    ("f1", "Which?", "1e-19", ["1×10⁻¹⁹"], ["1e-18", "1e19"]),
    ("f1", "Which?", "-$5", ["$-5", "-5 dollars"], ["$5"]),
    ("f1", "Which?", "Ёлка", ["ёлка"], []),
    ("f1", "Which?", "北京", ["北京。"], ["南非"]),
    ("f1", "Which?", "5 km", ["5km"], []),
    ("f1", "Which?", "0.5", [".5"], ["5"]),
    ("exact", "Which?", "Straße", ["STRASSE"], []),
    ("exact", "Which?", "北京", ["北京。"], ["北京市"]),
    ("exact", "Which?", "-8", ["−8"], ["8"]),
    ("exact", "Which?", "भारत", ["भारत।"], []),
    ("exact", "Which?", "Paris", ["«Paris»", "「Paris」"], ["Paris?"]),
    ("rouge", "Which?", "서울은 수도이다", ["서울은 수도이다."], ["부산은 항구이다"]),
    ("rouge", "Which?", "Η Αθήνα είναι πόλη", ["η αθήνα είναι πόλη"], ["Το νησί"]),
    ("rouge", "Which?", "שלום עולם", ["שלום עולם!"], ["בוקר טוב"]),
    ("json", "Which?", "{\"a\": 1e-19}", ["{\"a\": 0.0000000000000000001}"], ["{\"a\": 2e-19}", "{\"a\": 0}"]),
    ("json", "Which?", "{\"a\": \"é\"}", ["{\"a\": \"\\u00e9\"}"], ["{\"a\": \"e\"}"]),
    ("choice", "Which?", "C",
     ["Réponse : C", "Risposta: C", "Odpowiedź: C", "Cevap: C", "Jawaban: C", "Svar: C", "Vastaus: C", "Válasz: C",
      "Răspuns: C", "Răspunsul corect este C.", "Jibu: C", "Jawapan: C", "Sagot: C", "উত্তর: C", "پاسخ: C",
      "جواب: C", "பதில்: C", "Отговор: C", "Odgovor: C", "Правильный ответ — C", "答：C", "选C", "我选择C", "解答：C",
      "정답: C", "Lösung: C", "Het juiste antwoord is C.", "Die Antwort ist Option C.", "الإجابة الصحيحة هي C",
      "Answer: Ⓒ", "Answer: 𝐂", "答案：（C）", "Doğru cevap C'dir.", "Cevap C şıkkıdır.", "Poprawna odpowiedź to C.",
      "Trả lời: C", "Respuesta correcta: C", "Ans: C", "Rätt svar är C."],
     ["Vastaus: B", "Réponse : C ou D", "Risposta: C o D", "Odpowiedź: C lub D", "Cevap: C veya D",
      "Svar: C eller D", "Jawaban: C atau D", "Đáp án là C hoặc D", "答案不是C", "不选C", "Ответ: не C", "정답은 C가 아닙니다",
      "Odpowiedź: C i D", "Cevap: C ve D", "उत्तर: C या D", "الإجابة: C أو D"]),
    ("choice", "Which?", "B, D",
     ["Réponse : B et D", "Respuesta: B y D", "Ответ: B и D", "答えはBとDです", "정답: B, D", "Odpowiedź: B i D",
      "Cevap: B ve D", "Svar: B och D", "Jawaban: B dan D", "Đáp án: B và D", "Answer: D, B", "Answer: [B, D]",
      "Answer: B & D", "答案：BD", "الإجابة: B و D", "الإجابة: B، D", "Options B and D.", "B, D"],
     ["Answer: B", "Answer: B, C, D", "Svar: B eller D", "Answer: all except B and D", "Answer: neither B nor D"]),
    ("contains", "What is the capital of Australia?", "Canberra",
     ["The capital of Australia is Canberra, not Sydney or Melbourne as many people think.",
      "The capital is **Canberra**, located in the Australian Capital Territory between Sydney and Melbourne.",
      "Canberra, ACT, Australia", "Canberra. Sydney is not the capital.",
      "Although Sydney or Melbourne might come to mind, the capital is Canberra.",
      "Canberra is not the largest city, but it is the capital.",
      "Canberra is not the largest city. It was chosen in 1908.",
      "Canberra, Australia's capital, was founded in 1913.", "Answer: Canberra\nPopulation: 450,000",
      "Sure! Canberra.", "Hello, Tom, Canberra is the capital.", "It's Canberra, probably.",
      "The capital is Canberra, or Ngambri in the local language.",
      "Australia's capital is Canberra, Australian Capital Territory.",
      "Die Hauptstadt ist Canberra und nicht Sydney.", "La capital no es Sídney, sino Canberra.",
      "Why not Sydney or Perth? Because Canberra was a compromise."],
     ["Canberra is not a capital.", "Canberra can't be the capital.", "Canberra isn't Australia's capital.",
      "The capital is either Canberra or Sydney.", "It's Sydney or Canberra, I'm not sure.",
      "It may be Sydney, Melbourne, or Canberra.", "Options: Canberra, Sydney, Perth.", "canberra or sydney",
      "Canberra and Sydney and Perth", "The capital is Sydney, not Canberra.",
      "Possible answers:\n* Canberra\n* Sydney\n* Perth", "Canberra\nSydney\nPerth",
      "Canberra is definitely not the capital.", "It's not true that Canberra is the capital.",
      "The capital could be Canberra or it could be Sydney.", "Canberra; Sydney; Perth", "I doubt it's Canberra.",
      "Canberra does not serve as the capital."]),
    ("contains", "Which city is not a capital? Do not explain.", "Sydney",
     ["Sydney is not a capital.", "All except Sydney are."],
     ["Sydney or Perth"]),
    ("contains", "Name three Australian cities.", "Perth", ["Sydney, Canberra and Perth"], []),
    ("contains", "What is the capital?", "Canberra",
     ["Canberra, capital, inland.", "Canberra, a planned city, inland.", "Canberra vs. Sydney: the capital is Canberra.",
      "People argue about Sydney vs. Melbourne, but it is Canberra.", "Canberra (or so I read)", "Sydney? No. Canberra."],
     ["Canberra vs. Sydney", "Sydney versus Canberra: hard to say.", "canberra vs sydney", "Canberra (or Perth)",
      "Perth (or Canberra).", "Sydney [or Canberra]", "Canberra and/or Sydney", "Canberra | Sydney", "Canberra? Sydney?",
      "Canberra OR Sydney", "Canberra (or, perhaps, Sydney)", "Sydney... or Canberra", "Sydney (Canberra?)", "It is a toss-up between Sydney and Canberra."]),
    ("contains", "What is the capital?", "Canberra",
     ["Canberra v Sydney: the capital is Canberra.", "Canberra won the Canberra v Sydney contest."],
     ["Canberra v Sydney", "Sydney v Canberra.", "The answer is **Canberra** v **Sydney**"]),
    ("contains", "Which case began the law of negligence?", "Donoghue", ["Donoghue v Stevenson"], []),
    ("contains", "What began judicial review?", "Marbury", ["Marbury v. Madison", "The case Marbury v Madison"], []),
    ("contains", "What began judicial review?", "Marbury v. Madison", ["Marbury v Madison"], []),
    ("contains", "Jaké je hlavní město Austrálie?", "Canberra", ["Canberra v Austrálii."], []),
    ("contains", "Is it a cat, a dog or a bird?", "Cat", ["Cat, small, grey."], ["Cat, dog, bird"]),
    ("contains", "Which colour?", "Red", ["Red, vivid, beautiful"], ["Red, cyan, magenta", "Red, green, blue.", "red (or green)"]),
    ("contains", "Which body?", "WHO", ["The World Health Organization (or WHO)"], []),
    ("contains", "Which city?", "Mumbai", ["Mumbai (or Bombay) is the largest.", "Mumbai (formerly Bombay)"], []),
    ("contains", "How many?", "25", ["25 vs. 20 last year", "他二十五岁了。"], ["24 vs. 25", "一百二十五"]),
    ("json", "Which?", '{"caf\u00e9": ["\ud55c", "x\u00b2"]}', ['{"cafe\u0301": ["\u1112\u1161\u11ab", "x\u00b2"]}'],
     ['{"cafe": ["\ud55c", "x\u00b2"]}', '{"caf\u00e9": ["\ud55c", "x2"]}']),
    ("regex", "Where?", "^caf\u00e9$", ["cafe\u0301"], ["cafe"]),
    ("contains", "Old name?", ["Bombay", "Mumbai"], ["Bombay or Mumbai"], ["Bombay or Pune"]),
    ("contains", "Who wrote Hamlet?", "Shakespeare",
     ["Hamlet was written by William Shakespeare in 1600 or 1601.", "Shakespeare wrote Hamlet, Othello and Macbeth.",
      "William Shakespeare, English playwright, poet and actor."],
     ["It was written by Marlowe or Shakespeare.", "Christopher Marlowe or William Shakespeare"]),
    ("contains", "What colour is the flag?", "red",
     ["The flag is red, white and blue.", "It is red."],
     ["It is red or blue.", "red, green, blue"]),
    ("contains", "When did it end?", "1945",
     ["It was fought between 1939 and 1945.", "In 1945, or Showa 20.", "On 2 September 1945, 6 years later"],
     ["In 1944 or 1945.", "1944, 1945 or 1946", "1944, 1945, 1946"]),
    ("contains", "How to pay?", "Visa", ["You can pay by Visa or Mastercard."], []),
    ("contains", "Symbol of gold?", "Au", ["The symbol is Au, from Latin aurum."], ["Ag or Au"]),
    ("contains", "Gas?", "carbon dioxide",
     ["Plants absorb carbon dioxide, or CO2.", "Carbon dioxide (CO2)", "It is carbon dioxide, or CO2."],
     ["It is oxygen or carbon dioxide.", "Plants absorb either oxygen or carbon dioxide."]),
    ("math", "A pole is 3 m high. How long, in m, is its shadow?", "5", ["5m"], []),
    ("math", "Find the sum in terms of $m$.", "5", ["5"], ["5m"]),
    ("math", "Simplify 2m + 3m.", "5", [], ["5m"]),
    ("math", "Which?", "2x", ["2 x"], ["2 m", "2"]),
    ("math", "Which?", "2g", ["2g"], ["2"]),
    ("math", "Which?", "\\frac{1}{2}h", ["\\boxed{h/2}", "\\boxed{0.5h}"], ["0.5"]),
    ("math", "Which?", "-2", ["答案是-2", "x = -2"], ["2"]),
    ("math", "Which?", "(2,5)", ["\\boxed{(2, 5)}"], ["2.5"]),
    ("math", "Which?", "5\\text{ cm}^2", ["5 cm²", "5"], ["5 m²"]),
    ("math", "Which?", "2s", ["s+s"], ["2", "2m"]),
    ("math", "Which?", "30^\\circ", ["30°", "30"], []),
    ("number", "Which?", "42",
     ["答案是四十二", "四十二个", "The answer is 42, 7 more than before.", "It is 42 ± 3. The answer is 42 ± 3",
      "The answer is 42!", "So 42 m².", "The answer is 42 o'clock, 3 later"],
     ["答案是四十", "The answer is 42^2"]),
    ("number", "多少万?", "42", ["答案是42万"], []),
    ("number", "Which?", "105", ["一百零五"], ["一百五"]),
    ("number", "Which?", "3", ["So 2 and 1/2 make... the answer is 3"], []),
    ("number", "Which?", "300", ["She has 100 200 and 300"], []),
    ("choice", "Which?", "C", ["Answer: C\nI think so.", "Answer: C i think", "The answer is C, e.g. New York"], []),
]  # fmt: skip
PLANETS = ["Venus", "Mars", "Mercury", "Earth"]
# A row is the options, the letter that the replies choose or None, and the replies.
CHOSEN = [
    (PLANETS, "C", ["C is correct.", "**C** is correct.", "C, because it orbits closest.", "C because it is nearest.", "C - Mercury",
                    "C Mercury", "It is C.", "It's C", "I think it is C.", "So, C.", "Mercury (C)", "The nearest planet is Mercury (C).",
                    "Therefore, the nearest planet is option C.", "The planet nearest the Sun is **C. Mercury**.", "**C) Mercury**",
                    "The nearest planet is (C) Mercury.", "Mercury", "The answer is Mercury.", "С", "Ответ: С", "С is correct.",
                    "It is C. It orbits closest.", "**mercury**\n\nVenus is second.", "The answer is Mercury, because Venus is farther.",
                    "The hottest is Venus (A).\nSo the nearest is Mercury (C).", "The answer is A. No, the answer is Mercury."]),
    (PLANETS, "A", ["A is correct.", "A Venus", "It is Venus."]),
    (PLANETS, None, ["A planet is a body.", "C is wrong.", "C is not correct.", "It is not C.", "I don't think it is C.", "Is it C?",
                     "It is C or D.", "It is C. Or maybe D.", "C because it is near, or maybe D.", "A is correct. C is correct.",
                     "Venus\nMars\nMercury", "Answer:\nVenus\nMars", "Mercury or Venus", "C Venus",
                     "Venus (A) or Mercury (C)", "The wrong one is option C.", "The symbol of carbon is C.", "Not Mercury",
                     "The answer is not Mercury.", "The answer is Mercury or Venus.", "Mercury is a metal.", "It is C. S. Lewis.",
                     "The answer is Mercury. No, the answer is not Mercury.", "C is correct. No, C is wrong.", "It is C++.",
                     "Ответ: В этом случае неясно", "If it is small, it is option C.", "C, however, is too hot.", "**"]),
    (["B", "A", "AB", "O"], "A", ["A", "The answer is A."]),
    (["Aa", "AA", "aa", "aa"], None, ["aa"]),
]  # fmt: skip


def terms(payment="42 days", fee="$50"):
    return f"Payment: {payment} [D-1]\nNotice: 30 days [D-2]\nLate fee: {fee} [D-3]"


def long_key(answer):
    return msgspec.to_builtins(Key(0, 1024, None, answer))


BRIEF = long_key({"payment": [42, "D-1"], "notice": [30, "D-2"], "late fee": [50, "D-3"]})
# Here a row starts with the task, and has its item's key after the right answer.
SUITES = [
    ("document-brief", "", BRIEF,
     [terms("six weeks", "50 USD"), terms("net 42", "$50.00 a day"), terms("forty-two calendar days", "fifty dollars")],
     [terms("42 weeks"), terms("42 months"), terms("42 business days"), terms("$42"), terms("42 hours"), terms("42%"),
      *(terms(fee=fee) for fee in ("€50", "50%", "50 days", "50 cents", "$50 per month", "$50k", "50 euros", "£50"))]),
    ("visual-qa", "5", 0, ["Five.", "There are five red circles.", "**five**", "Cinco.", "Fünf", "Пять.", "五个"],
     ["Four or five.", "Fifty", "Twenty-five", "Not five.", "十五", "4 or 5", "cuatro o cinco", "Five hundred"]),
    ("device-assistant", "5, 120", [[5, 0], [120, 2]], ["Five.\x1eone hundred and twenty-one"], ["Five.\x1etwenty"]),
    ("aggregation", "cherries", long_key("cherries"), ["Answer: Cherry", "Answer: cherries, not figs"],
     ["Answer: cherries or figs", "Answer: not cherries"]),
    ("aggregation", "Lagos", long_key("Lagos"), ["Answer: lagos, for figs"], ["Answer: Lagos or Lima", "Answer: Lagos, Lima"]),
    ("aggregation", "7", long_key(7), ["Answer: seven"], ["Answer: 7, or maybe 8"]),
    ("needle", "1234567", long_key([1234567]), ["**1,234,567**"], ["1234567 or 7654321", "12345678"]),
    ("variable-tracing", "", long_key(["BCDF", "GHJK"]), ["Answer: ghjk → BCDF"], ["BCDF", "BCDF GHJK LMNP"]),
    ("mmmu", "3.14", "", ["Answer: 3.1416", "Answer: 3.14 cm"], ["Answer: 3.15", "Answer: 3", "Answer: 31.4"]),
    ("mmmu", "5", "", ["Answer: five", "Answer: 5.001"], ["Answer: 4 or 5", "Answer: 5.1"]),
    ("mmmu", "0.004", "", ["Answer: 0.00401"], ["Answer: 0.001", "Answer: 0"]),
    ("mmmu", "Tampa", "", ["Answer: Tampa, Florida", "It is Tampa."],
     ["Answer: Miami or Tampa", "Answer: not Tampa", "Tampa is too far.\nAnswer: Miami"]),
    ("mmmu", "A", "", ["Answer: A"], ["Answer: C, a bird"]),
    ("transcribe", "วันนี้อากาศดีมาก", None, ["วันนี้ อากาศ ดี มาก"], ["วันนี้อากาศร้อนมาก"]),
    ("transcribe", "ສະບາຍດີ សួស្តី မင်္ဂလာပါ", None, ["ສະ ບາຍ ດີ សួ ស្តី မင်္ဂ လာ ပါ"], ["ສະບາຍດີ"]),
    ("transcribe", "مَرْحَبًا שָׁלוֹם ещё İyi co\u00adoperate", None, ["مرحبا שלום еще iyi cooperate"], ["مرحبا"]),
    ("transcribe", "the twenty first and the twentieth", None, ["the 21st and the 20th"], ["the 21 and the 20"]),
    ("transcribe", "two and a half, zero point five, five euros", None, ["2½, .5, €5", "٢½, .٥, €٥"], ["2½, 5, €5", "2½, .5, 5"]),
    ("transcribe", "二十五", None, ["25", "２５"], ["5", "52", "205"]),
    ("transcribe", "他25岁", None, ["他二十五岁", "他 25 岁。"], ["他五十二岁", "他二十岁"]),
    ("transcribe", "二〇二一年两千零五人增长百分之三点五", None, ["2021年2,005人增长3.5%"], ["2012年2500人增长35%"]),
    ("transcribe", "三万五千百五円です", None, ["35105円です", "3万5105円です"], ["35150円です"]),
    ("transcribe", "이 사과는 두 개에 이천오백 원", None, ["이사과는 2개에 2,500원"], ["이 사과는 3개에 2,600원"]),
    ("transcribe", "오늘 날씨가 좋다", None, ["오늘날씨가좋다", "오늘 날씨 가 좋다"], ["오늘 날씨가 춥다"]),
    ("transcribe", "two point five", None, ["2.5"], ["25", "-2.5"]),
    ("transcribe", "one hundred and five dollars", None, ["$105"], ["$150"]),
]  # fmt: skip


def mislabelled(passes, right, wrong):
    return [reply for reply in right if not passes(reply)] + [reply for reply in wrong if passes(reply)]


def own_item(grader, **fields):
    task = graded_by(grader, SPEC)
    return task, task.read(Row("row 1", {"question": "Which?", **fields}), Random(0))


@pytest.mark.parametrize(("grader", "key", "right", "wrong"), [(name, *row) for name in OWN for row in OWN[name]])
def test_a_named_grader_is_fooled_neither_way(grader, key, right, wrong):
    task, item = own_item(grader, answer=key, **({"options": CITIES} if grader == "choice" else {}))
    scores = {reply: task.grade(item, ReplyText(reply)).score or 0 for reply in right + wrong}
    assert not mislabelled(lambda reply: scores[reply] == 1, right, wrong)
    assert all(scores[reply] < 0.7 for reply in wrong)


@pytest.mark.parametrize(("grader", "question", "key", "right", "wrong"), ASKED)
def test_guesses_denials_units_and_other_languages(grader, question, key, right, wrong):
    task, item = own_item(grader, question=question, answer=key, **({"options": CITIES} if grader == "choice" else {}))
    assert not mislabelled(lambda reply: task.grade(item, ReplyText(reply)).score == 1, right, wrong)


@pytest.mark.parametrize(("name", "expected", "key", "right", "wrong"), SUITES)
def test_a_suites_grader_is_fooled_neither_way(name, expected, key, right, wrong):
    task, item = find_task(Spec.parse({"url": "unused", "task": name})), Item(question="", expected=expected, key=key)
    assert not mislabelled(lambda reply: task.grade(item, ReplyText(reply)).score == 1, right, wrong)


def test_the_research_task_takes_no_hedge():
    key = {"documents": {}, "found": 1, "route": [], "answer": "120", "rounded": False}
    world = find_suite("research-agent").open(Case(messages=[], tools=[], key=key))
    right = [
        "The entry says 129, but a correction gives 120. The answer is 120",
        "Is it 129 or 120? The correction decides. The answer is 120.",
        "The answer is 120 metres (about 394 feet).",
        "The answer is 120, not 129.",
    ]
    wrong = [
        "The answer is either 129 or 120.",
        "The answer is 120 metres or 129 metres.",
        "The answer is 120, or 129 if the entry is right.",
        "The answer is 120 if the correction holds, otherwise 129.",
        "The answer is 120. Alternatively, it could be 129.",
        "The answer is 120, though it might be 129.",
        "The answer is 120 (possibly 129).",
        "The answer is 129 or the answer is 120",
        "It may be 129, or perhaps 120.",
        "The answer is 120. It could also be 129.",
    ]
    assert not mislabelled(lambda reply: world.fault(reply, []) is None, right, wrong)


@pytest.mark.parametrize("place", [10, 25, 26, 76])
def test_a_choice_has_any_number_of_options(place):
    task, item = own_item("choice", options=[f"intent {n}" for n in range(77)], answer=LETTERS[place])
    assert f"\n{LETTERS[place]}. intent {place}\n" in item.question
    scores = [task.grade(item, ReplyText(f"The answer is ({letter}).")).score for letter in LETTERS[:77]]
    assert scores == [n == place for n in range(77)]


@pytest.mark.parametrize(("options", "letter", "replies"), CHOSEN)
def test_a_choice_in_ordinary_words(options, letter, replies):
    task, item = own_item("choice", options=options, answer="A")
    grades = {reply: task.grade(item, ReplyText(reply)) for reply in replies}
    assert {reply: grade.extracted for reply, grade in grades.items()} == dict.fromkeys(replies, letter)


@pytest.mark.parametrize(("key", "why"), [("2", "be an option's text, or count"), ("0", "count the options from 0")])
def test_a_key_that_is_a_number_is_refused_with_the_reason(key, why):
    with pytest.raises(InfermeterError, match=f"because the number {key} could {why}"):
        own_item("choice", options=["2", "4", "6"], answer=key)


def test_a_key_of_several_letters_asks_for_them_all():
    assert "every option" in own_item("choice", options=CITIES, answer="A, C")[1].question
    assert "one best option" in own_item("choice", options=CITIES, answer="A")[1].question


def test_mlperfs_scorers_keep_their_own_readings():
    assert rouge.rouge("Поезд пришёл", "Поезд пришёл")["rouge1"] == 0
    assert maths.same_maths(r"3.2\times10^{-19}", r"1.6\times10^{-19}", as_mlperf=True)
    assert not maths.same_maths("2 1/2", "2.5", as_mlperf=True)
