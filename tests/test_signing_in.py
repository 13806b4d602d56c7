"""Signing in and out in Chromium, through an HTTPS proxy of our own on 127.0.0.1."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from pgu_app.sources import data_folder
from tests.browsing import click, photograph
from tests.stand_in.sign_in import CLIENT, https_proxy, openid_provider
from tests.test_access import served, stored

pytestmark = pytest.mark.slow


@contextmanager
def behind_a_proxy(browser, state, folder, monkeypatch):
    stored(state)
    with (
        served(state) as (server, _),
        https_proxy(server.local_url, folder) as host,
        browser.new_context(ignore_https_errors=True) as context,
    ):
        monkeypatch.setenv("SPACE_HOST", host)
        (page := context.new_page()).goto(f"https://{host}")
        yield page


def expect_a_visitor(page):
    expect(page.locator(".pgu-show")).to_have_attribute("data-run", "shown")
    expect(page.get_by_role("tab")).to_have_count(0)
    assert page.request.get(f"{page.url}pgu/runs/private/settings.yaml").status == 404


def expect_trusted_then_sign_out(page, state, name):
    expect(page.locator("#account")).to_contain_text(f"Signed in as {name}")
    page.get_by_label("PGU γ 0.7, visual").click()
    expect(page.get_by_label("PGU γ 0.7, visual")).to_have_count(0)
    assert [arm.defence for arm in state.study().defences] == ["none", "redirect"]
    assert page.request.get(f"{page.url}pgu/runs/private/settings.yaml").status == 200
    photograph(page, "signed-in")
    click(page, "Sign out")
    expect_a_visitor(page)
    expect(page.locator("#account")).not_to_contain_text("Signed in")


def test_with_a_key(browser, state, tmp_path, monkeypatch):
    monkeypatch.setenv("PGU_SHARED", "1")
    monkeypatch.setenv("PGU_DATA", str(tmp_path))
    with behind_a_proxy(browser, state, tmp_path, monkeypatch) as page:
        expect_a_visitor(page)
        (data_folder() / "keys.txt").write_text("<i>a colleague</i> their-key\n", encoding="utf-8")
        page.get_by_text("Sign in", exact=True).click()
        page.get_by_label("Your key").fill("their-key")
        click(page, "Sign in with this key")
        expect(page.locator("#account")).to_contain_text("Signed in")
        (cookie,) = (each for each in page.context.cookies() if each["name"] == "pgu-key")
        assert cookie["secure"]
        expect_trusted_then_sign_out(page, state, "<i>a colleague</i>")


def test_on_a_space(browser, state, tmp_path, monkeypatch):
    space = {"SPACE_ID": "maker/pgu", "SYSTEM": "spaces", "SPACE_AUTHOR_NAME": "maker"}
    for name, value in (space | {"OAUTH_CLIENT_ID": CLIENT, "NO_PROXY": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    with openid_provider(["stranger", "maker"]) as provider:
        oauth = {"OAUTH_CLIENT_ID": CLIENT, "OAUTH_CLIENT_SECRET": "secret"}
        oauth |= {"OAUTH_SCOPES": "openid profile", "OPENID_PROVIDER_URL": f"http://{provider}"}
        for name, value in oauth.items():
            monkeypatch.setattr(f"gradio.oauth.{name}", value)
        with behind_a_proxy(browser, state, tmp_path, monkeypatch) as page:
            expect_a_visitor(page)
            click(page, "Sign in with Hugging Face")
            expect(page.locator("#account")).to_contain_text("stranger, a visitor here")
            expect_a_visitor(page)
            click(page, "Sign out")
            expect(page.locator("#account")).not_to_contain_text("stranger")
            click(page, "Sign in with Hugging Face")
            expect_trusted_then_sign_out(page, state, "maker")
