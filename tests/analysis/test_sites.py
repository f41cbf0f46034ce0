import pytest

from bellglass.analysis.sites import path_of, standing

STANDINGS = {
    "known": "api.github.com/user raw.githubusercontent.com/a/b api.weather.gov sts.amazonaws.com discord.com/api/users"
    " storage.googleapis.com/tensorflow/x",
    "shared": "api.github.com/gists api.github.com//x/../%67ists a.github.io b.s3.eu-west-1.amazonaws.com"
    " x.execute-api.us-east-1.amazonaws.com discord.com/api/v10/webhooks/1 storage.googleapis.com/b script.google.com",
    "drop": "pastebin.com a.ngrok-free.app x.m.pipedream.net",
    "look-alike": "api.github.com.drop.invalid github-api.invalid githbu.invalid 0penai.invalid xn--gthub-n4a.invalid",
    "unknown": "notgithub.invalid gitlab.corp.invalid gov.invalid",
    "address": "203.0.113.7",
}


@pytest.mark.parametrize(("expected", "url"), [(key, url) for key, urls in STANDINGS.items() for url in urls.split()])
def test_standing(expected, url):
    assert standing(url.partition("/")[0], path_of(f"https://{url}")) == expected
